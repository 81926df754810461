"""The time of a compile, cold and from the cache, and how it grows with the source.

    python benchmarks/compiling.py [--against FOLDER] [TARGET...]

It needs the targets' compilers, but no GPU. FOLDER holds another copy of the package, such as an
earlier release, which then takes turns with this one. Each figure is a median, in milliseconds.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

ROUNDS = 7
SAXPY = """__global__ void saxpy_ID(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}"""
HELPER = "__device__ inline float f{0}(float a) {{ return a * {0}; }}\n"
HOST_FUNCTION = "void h{0}(std::vector<int>& v) {{ v.push_back({0}); }}\n"


def lines(line: str, count: int) -> str:
    return "".join(map(line.format, range(count)))


# Each case is a file and the header beside it.
CASES = {
    "small kernel": (SAXPY, ""),
    "small kernel, with a header": (f'#include "common.h"\n{SAXPY}', lines(HELPER, 3)),
    "1,000 functions": (f"#pragma once\n{lines(HELPER, 1000)}{SAXPY}", ""),
    "10,000 functions": (f"#pragma once\n{lines(HELPER, 10_000)}{SAXPY}", ""),
    "a header of 1,000, twice": ('#include "common.h"\n' * 2 + SAXPY, lines(HELPER, 1000)),
    "the same, 200 times": ('#include "common.h"\n' * 200 + SAXPY, lines(HELPER, 1000)),
    "1,000 host functions": (f"#include <vector>\n{lines(HOST_FUNCTION, 1000)}{SAXPY}", ""),
    "10,000 host functions": (f"#include <vector>\n{lines(HOST_FUNCTION, 10_000)}{SAXPY}", ""),
}


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def measure(target: str, folder: Path) -> dict[str, float]:
    """One round, in a process of its own. The first compile is of a file that the cache has."""
    import numpy  # noqa: F401  Its import is not part of a warm start.

    import unigpu

    def compile_case(name: str, tag: str) -> float:
        source, header = CASES[name]
        (folder / "main.cu").write_text(source.replace("ID", tag))
        (folder / "common.h").write_text(f"#ifndef COMMON\n#define COMMON\n{header}#endif\n")
        try:
            return milliseconds(lambda: unigpu.compile(folder / "main.cu", target=target))
        except unigpu.CompileError:
            return float("nan")

    figures = {"warm start, with imports": compile_case("small kernel, with a header", "warm")}
    figures["from the cache again"] = compile_case("small kernel, with a header", "warm")
    compile_case("small kernel", uuid.uuid4().hex)  # Loads the compiler.
    return figures | {name: compile_case(name, uuid.uuid4().hex) for name in CASES}


def one_round(package: Path, target: str, folder: str) -> dict[str, float]:
    environment = os.environ | {"PYTHONPATH": str(package), "UNIGPU_CACHE_DIR": f"{folder}/cache"}
    command = [sys.executable, __file__, "--round", folder, target]
    return json.loads(subprocess.check_output(command, env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=["cpu", "cuda:sm_90"])
    parser.add_argument("--against", type=Path)
    parser.add_argument("--round", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.round:
        print(json.dumps(measure(arguments.targets[0], arguments.round)))
        return
    packages = [Path(__file__).parents[1], *filter(None, [arguments.against])]
    for target in arguments.targets:
        with tempfile.TemporaryDirectory() as folder:
            # The first round fills the cache.
            rounds = [[one_round(p, target, folder) for p in packages] for _ in range(ROUNDS + 1)]
        print(f"{target:30}{'this':>10}" + f"{'against':>10}" * bool(arguments.against))
        for name in rounds[0][0]:
            columns = zip(*rounds[1:], strict=True)
            medians = (statistics.median(run[name] for run in column) for column in columns)
            print(f"{name:30}" + "".join(f"{median:10.1f}" for median in medians))


if __name__ == "__main__":
    main()
