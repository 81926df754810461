"""Breaks the conformance suite's corpus one line at a time, and counts what a checker finds.

    python benchmarks/mutants.py [--sanitizer]

A mutant lacks one barrier, fence or test of an index. Its file's own tests then run on it. Those
that the checker passes are listed, since some of them are no bugs at the sizes that are tested.
"""

import argparse
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from unigpu.testing.conformance.support import KERNELS

WAIT = re.compile(r"(?:__syncthreads|__syncwarp|__threadfence\w*|\w+\.sync)\(\w*\);")
TEST = re.compile(r"if \(([^()]* (?:<|>=) [^()]*)\)(?= (return;|continue;)?)")
# With guard bytes or a pool an array is a slice, and an overrun stays in its allocation.
RUN = """
import pathlib, sys, pytest
from unigpu._runtime.memory.pool import Pool
from unigpu.testing.conformance import corpus, support
corpus.KERNELS = pathlib.Path(sys.argv[1])
support.GUARD_BYTES = 0
Pool._pooled = property(lambda pool: False, lambda pool, value: None)
sys.exit(pytest.main(["-qx", "--tb=line", "-p", "_unigpu_pytest.plugin", *sys.argv[2:]]))
"""
TOOLS = ["memcheck", "racecheck", "synccheck"]
PORTS = itertools.count(20000, 10)  # Sanitizers that share one wait for each other.


class Mutant(NamedTuple):
    file: Path
    text: str
    sort: str = ""
    place: str = ""


def mutants(file: Path) -> Iterator[Mutant]:
    text = file.read_text()
    changes = [("barriers and fences", match, ";") for match in WAIT.finditer(text)]
    for match in TEST.finditer(text):
        changes.append(("tests of an index", match, "if (false)" if match[2] else "if (true)"))
    for sort, match, other in changes:
        before = text[: match.start()]
        place = f"{file.name}:{len(before.splitlines())} {match[0]}"
        yield Mutant(file, before + other + text[match.end() :], sort, place)


def run_tests(mutant: Mutant, backend: str, *prefix: str) -> subprocess.CompletedProcess[str]:
    tests = KERNELS.with_name(f"test_corpus_{'hip' if mutant.file.suffix == '.hip' else 'cuda'}.py")
    with tempfile.TemporaryDirectory() as folder:
        corpus = shutil.copytree(mutant.file.parent, Path(folder, "corpus"))
        (corpus / mutant.file.name).write_text(mutant.text)
        options = [f"--unigpu-backends={backend}", f"--unigpu-require={backend}"]
        run = subprocess.run(
            [*prefix, sys.executable, "-c", RUN, folder, tests, *options],
            capture_output=True,
            text=True,
            timeout=600,
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        )
    if "CompileError" in run.stdout or not re.search(r"\d (passed|failed)", run.stdout):
        raise RuntimeError(run.stdout + run.stderr)
    return run


def missed(run: subprocess.CompletedProcess[str]) -> str:
    return "only a wrong result" if " failed" in run.stdout else "no effect"


def by_the_checker(mutant: Mutant) -> str:
    run = run_tests(mutant, "cpu+check")
    return "found" if "CheckError" in run.stdout else missed(run)


def by_the_sanitizer(mutant: Mutant) -> str:
    for tool in sorted(TOOLS, key=lambda tool: (tool == "memcheck") == ("barrier" in mutant.sort)):
        options = f"--tool {tool} --report-api-errors no --show-backtrace no --port {next(PORTS)}"
        run = run_tests(mutant, "cuda", "compute-sanitizer", *options.split())
        if re.search(r"SUMMARY: [1-9]", run.stdout):
            return "found"
    return missed(run)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sanitizer", action="store_true", help="NVIDIA's, in place of cpu+check")
    judge = by_the_sanitizer if parser.parse_args().sanitizer else by_the_checker
    files = sorted((KERNELS / "corpus").iterdir())
    sound = [Mutant(file, file.read_text(), "unchanged", file.name) for file in files]
    everything = [*sound, *itertools.chain(*map(mutants, files))]
    counts: Counter[tuple[str, str]] = Counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for mutant, outcome in zip(everything, pool.map(judge, everything), strict=True):
            counts[mutant.sort, outcome] += 1
            if outcome != ("no effect" if mutant in sound else "found"):
                print(f"{mutant.place}: {outcome}", flush=True)
    for (sort, outcome), count in sorted(counts.items()):
        print(f"{sort}, {outcome}: {count}")


if __name__ == "__main__":
    main()
