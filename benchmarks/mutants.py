"""Breaks the conformance suite's corpus one line at a time, and counts what `cpu+check` finds.

    python benchmarks/mutants.py

A mutant lacks one barrier, fence or test of an index. Its file's own tests then run on it. Those
that the checker passes are listed, since some of them are no bugs at the sizes that are tested.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from unigpu.testing.conformance.support import KERNELS

WAIT = re.compile(r"(?:__syncthreads|__syncwarp|__threadfence\w*|\w+\.sync)\(\w*\);")
TEST = re.compile(r"if \(([^()]* (?:<|>=) [^()]*)\)(?= (return;|continue;)?)")
RUN = """
import pathlib, sys, pytest
from unigpu.testing.conformance import corpus, support
corpus.KERNELS = pathlib.Path(sys.argv[1])
support.GUARD_BYTES = 0  # With them an array is a slice, and an overrun stays in its allocation.
sys.exit(pytest.main(["-qx", "--tb=line", "--unigpu-backends=cpu+check", *sys.argv[2:]]))
"""


def mutants(text: str) -> Iterator[tuple[str, re.Match[str], str]]:
    """The sort of each, what it replaces, and with what."""
    for match in WAIT.finditer(text):
        yield "barriers and fences", match, ";"
    for match in TEST.finditer(text):
        yield "tests of an index", match, "if (false)" if match[2] else "if (true)"


def verdict(folder: Path, file: Path) -> str:
    tests = KERNELS.with_name(f"test_corpus_{'hip' if file.suffix == '.hip' else 'cuda'}.py")
    command = [sys.executable, "-c", RUN, folder, tests]
    run = subprocess.run(command, capture_output=True, text=True, timeout=600)
    if "CheckError" in run.stdout:
        return "found"
    if "CompileError" in run.stdout or run.returncode > 1:
        raise RuntimeError(run.stdout + run.stderr)
    return "only a wrong result" if run.returncode else "no effect"


def main() -> None:
    counts: Counter[tuple[str, str]] = Counter()
    with tempfile.TemporaryDirectory() as name:
        corpus = Path(shutil.copytree(KERNELS / "corpus", Path(name, "corpus")))
        for file in sorted(corpus.iterdir()):
            text = file.read_text()
            if (unchanged := verdict(corpus.parent, file)) != "no effect":
                raise RuntimeError(f"{file.name} fails as it stands: {unchanged}")
            for sort, match, other in mutants(text):
                file.write_text(text[: match.start()] + other + text[match.end() :])
                counts[sort, outcome := verdict(corpus.parent, file)] += 1
                if outcome != "found":
                    line = text.count("\n", 0, match.start()) + 1
                    print(f"{file.name}:{line} {match[0]}: {outcome}", flush=True)
            file.write_text(text)
    for (sort, outcome), count in sorted(counts.items()):
        print(f"{sort}, {outcome}: {count}")


if __name__ == "__main__":
    main()
