"""The machine code of the reduction kernels, which is the only evidence of their speed on AMD."""

import functools
import itertools
import json
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest
from amd_code import ARCHITECTURES, FLOAT_ADDITIONS, KernelCode, kernels_of

import unigpu
from unigpu._algorithms.compiling import kernel_headers, translation_unit

DTYPES = ["uint8", "int16", "float32", "float64", "complex128"]
FURTHER_CASES = [
    ("gfx90a", "float64"),
    ("gfx942", "float64"),
    ("gfx942", "complex128"),
    ("gfx1100", "int16"),
]
WIDE = "(dwordx4|b128) "


class ComputeUnit(NamedTuple):
    simds: int
    lanes: int
    most_waves: int
    """On each SIMD, which has `registers` for a lane and hands them out in steps of `granule`."""
    registers: int
    granule: int
    shared_bytes: int = 65536


COMPUTE_UNITS = {
    "gfx90a": ComputeUnit(simds=4, lanes=64, most_waves=8, registers=512, granule=8),
    "gfx942": ComputeUnit(simds=4, lanes=64, most_waves=8, registers=512, granule=8),
    "gfx1100": ComputeUnit(simds=2, lanes=32, most_waves=16, registers=1536, granule=24),
}


class Launch(NamedTuple):
    code: KernelCode
    threads: int = 256
    dynamic_bytes: int = 0


def uses_no_scratch(launch):
    """Clang may set some bytes aside for scalar registers that it then keeps in vector ones."""
    code = launch.code
    return not (code.scratch_bytes and code.matching("scratch_|flat_|buffer_(load|store)"))


def uses_no_flat_access(launch):
    return not launch.code.matching("flat_")


def has_room_for_two_blocks(launch):
    unit = COMPUTE_UNITS[launch.code.architecture]
    registers = -(-launch.code.registers // unit.granule) * unit.granule
    threads = unit.simds * unit.lanes * min(unit.most_waves, unit.registers // registers)
    shared_bytes = launch.code.shared_bytes + launch.dynamic_bytes
    return 2 * launch.threads <= threads and 2 * shared_bytes <= unit.shared_bytes


def awaits_write_backs(launch):
    return launch.code.awaits_write_backs()


def stores_16_bytes(launch):
    """A pack in two parts would have one of 12 bytes."""
    code = launch.code
    return code.matching(f"global_store_{WIDE}") and not code.matching(r"global_\w+_(dwordx3|b96) ")


def loads_16_bytes(launch, at_once=1):
    """Whether that many such loads follow each other with no wait between them."""
    lines = launch.code.matching(rf"global_load_{WIDE}|s_waitcnt.* vmcnt")
    runs = itertools.groupby(lines, lambda line: line.startswith("global"))
    return any(are_loads and len(list(run)) >= at_once for are_loads, run in runs)


def adds_floats_by_instruction(launch):
    return bool(launch.code.matching("global_atomic_add_f(32|64) "))


EVERYWHERE = [uses_no_scratch, uses_no_flat_access, has_room_for_two_blocks, awaits_write_backs]


@pytest.fixture(scope="module")
def launches():
    """`launches(architecture, dtype)` has a list of them for each call of plan_kernels.py."""
    if not unigpu.probe()["hip"].device_count:
        pytest.skip("needs an AMD device to plan for, as under tests/simulated_amd/run")
    planner = [sys.executable, Path(__file__).with_name("plan_kernels.py"), *DTYPES]
    plans = json.loads(subprocess.run(planner, stdout=subprocess.PIPE, check=True).stdout)

    @functools.cache
    def compiled(architecture, dtype):
        names = defaultdict(set)
        for header, source, name, *_ in itertools.chain(*plans[dtype].values()):
            names[header, source].add(name)
        kernels = {
            unit: kernels_of(
                unigpu.compile(
                    translation_unit(*unit),
                    target=f"hip:{architecture}",
                    headers=kernel_headers(),
                    kernels=sorted(wanted),
                )
            )
            for unit, wanted in names.items()
        }
        return {
            call: [
                Launch(kernels[header, source][name], *rest) for header, source, name, *rest in plan
            ]
            for call, plan in plans[dtype].items()
        }

    return compiled


# One test for each compile, so that parallel workers do not repeat it.
@pytest.mark.parametrize(
    ("architecture", "dtype"),
    [*itertools.product(ARCHITECTURES, ["uint8", "float32"]), *FURTHER_CASES],
)
def test_the_kernels_that_the_planner_chooses(launches, architecture, dtype):
    faults = []

    def check(call, launch, holds, **options):
        if not holds(launch, **options):
            faults.append(f"{call}: not {holds.__name__} {options}")

    for call, passes in launches(architecture, dtype).items():
        for launch, holds in itertools.product(passes, EVERYWHERE):
            check(call, launch, holds)
        if call.startswith("scatter") or call == "apply atomically":
            if call not in ("scatter rows", "apply atomically"):
                check(call, passes[0], loads_16_bytes)
            if (architecture, dtype) in FLOAT_ADDITIONS:
                check(call, passes[-1], adds_floats_by_instruction)
        elif call != "ordered scatter":
            main = passes[0 if call.startswith("reduce") else -1]
            check(call, main, loads_16_bytes, at_once=3)
            if not call.startswith(("reduce", "segments")):
                check(call, main, stores_16_bytes)
    assert not faults


PLANTED = {
    uses_no_scratch: "volatile int a[9]; a[p[0].x] = 1; p[1].x = a[p[2].x]",
    uses_no_flat_access: "**(int**)p = 1",
    has_room_for_two_blocks: "__shared__ int s[8193]; s[p[0].x] = 1; p[1].x = s[p[2].x]",
    stores_16_bytes: "p[threadIdx.x] = p[9]; p[99].x = p[99].y = p[99].z = threadIdx.x",
    loads_16_bytes: "p[threadIdx.x].x = p[threadIdx.x].y",
    adds_floats_by_instruction: "atomicCAS(&p->x, 0, 1)",
}
SOUND = """int4* mine = p + 4 * threadIdx.x;
           mine[0] = mine[1];
           __threadfence_system();
           atomicAdd((float*)(mine + 2), 1.0f)"""


def planted(architecture):
    bodies = {holds.__name__: body for holds, body in PLANTED.items()} | {"sound": SOUND}
    source = "#include <hip/hip_runtime.h>\n" + "".join(
        f"__global__ void {name}(int4* p) {{ {body}; }}\n" for name, body in bodies.items()
    )
    kernels = kernels_of(
        unigpu.compile(source, target=f"hip:{architecture}", options=["-munsafe-fp-atomics"])
    )
    return {name: Launch(code) for name, code in kernels.items()}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_check_tells_a_planted_fault_from_a_sound_kernel(architecture):
    kernels = planted(architecture)
    sound = kernels["sound"]
    for holds in PLANTED:
        assert holds(sound), holds.__name__
        assert not holds(kernels[holds.__name__]), holds.__name__
    assert not has_room_for_two_blocks(sound._replace(dynamic_bytes=32784))
    assert not has_room_for_two_blocks(Launch(replace(sound.code, registers=264)))
    twice = Launch(replace(sound.code, instructions=2 * sound.code.instructions))
    assert not loads_16_bytes(twice, at_once=2)
    assert loads_16_bytes(Launch(twice.code.without("s_waitcnt")), at_once=2)


def test_a_lock_without_its_waits_is_noticed(launches):
    (launch,) = launches("gfx942", "complex128")["scatter"]
    assert not awaits_write_backs(Launch(launch.code.without("s_waitcnt")))
