"""What a `CheckError` holds, going on after a finding, and the rules that allow one."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import unigpu
from unigpu import _allowing

SOURCE = (Path(__file__).parent / "kernels" / "findings.cu").read_text().splitlines()
INSTANCES = (
    *("two_branches<true>", "two_branches<false>", "over_aligned<128>", "over_aligned<512>"),
    *("copy_unwritten<float>", "copy_unwritten<float4>"),
)


def line_of(marker):
    return next(n for n, line in enumerate(SOURCE, 1) if line.endswith(f"// {marker}"))


@pytest.fixture
def device():
    return unigpu.device("cpu+check")


@pytest.fixture
def module(build):
    return build("cpu+check", "findings.cu", kernels=INSTANCES)


@pytest.fixture
def allow(monkeypatch):
    return lambda *rules: monkeypatch.setenv("UNIGPU_CHECK_ALLOW", ",".join(rules))


@pytest.fixture
def ints(device):
    return lambda count=64: device.zeros(count, np.int32)


def error_at(wait):
    with pytest.raises(unigpu.CheckError) as caught:
        wait()
    return caught.value


def found(device):
    return [(each.kind, each.line) for each in error_at(device.synchronize).findings]


def test_a_launch_goes_on_and_lists_each_bug_once(device, module, ints):
    out = ints()
    for _ in range(3):
        module["three_bugs"](ints(), out, grid=2, block=32)
    error = error_at(device.synchronize)
    assert [(f.kind, f.kernel, Path(f.file).name, f.line) for f in error.findings] == [
        (kind, "three_bugs", "findings.cu", line_of(marker))
        for kind, marker in [("race", "flag"), ("bounds", "overrun"), ("shift", "shift")]
    ]
    assert all(finding.message in str(error) for finding in error.findings)
    assert pickle.loads(pickle.dumps(error)).findings == error.findings
    assert out.to_numpy().tolist() == [0] + [7] * 63


def test_a_message_quotes_both_lines_and_a_rule_that_works(device, module, ints, allow):
    module["publish"](ints(), grid=2, block=1)
    message = str(error_at(device.synchronize))
    assert f"findings.cu:{line_of('writer')} | x[0] = 5;" in message
    assert f"findings.cu:{line_of('reader')} | x[1] = x[0];" in message
    allow(message.partition("UNIGPU_CHECK_ALLOW='")[2].rstrip("'"))
    module["publish"](x := ints(2), grid=2, block=1)
    assert x.to_numpy().tolist() == [5, 5]


def test_the_rule_for_a_packages_own_file_spares_other_packages(device, ints, allow):
    def overrun(package):
        source = f'#line 3 "/site/{package}/__init__.py"\n__global__ void k(int* x) {{ x[1] = 1; }}'
        device.compile(source)["k"](ints(1), grid=1, block=1)

    overrun("first")
    assert "='bounds@first/__init__.py:3'" in str(error_at(device.synchronize))
    allow("bounds@first/__init__.py:3")
    overrun("first")
    overrun("second")
    (finding,) = error_at(device.synchronize).findings
    assert finding.file == "/site/second/__init__.py"


def test_source_with_no_file_is_quoted_too(device, ints):
    source = '#include "a.h"\n#line 40 "made.cu"\n__global__ void k(int* x) {\n x[1] = get(x);\n}'
    header = "__device__ int get(int* x) {\n return x[blockIdx.x ^ 1];\n}"
    device.compile(source, headers={"a.h": header})["k"](ints(), grid=2, block=1)
    message = str(error_at(device.synchronize))
    assert "made.cu:41 | x[1] = get(x);" in message
    assert "a.h:2 | return x[blockIdx.x ^ 1];" in message


@pytest.mark.parametrize(
    ("rule", "is_allowed"),
    [
        ("race", True),
        (" shift , race@findings.cu", True),
        ("race@kernels/findings.cu", True),
        (f"race@findings.cu:{line_of('writer')}", True),
        (f"race@findings.cu:{line_of('reader')}", True),
        (f"race@findings.cu:{line_of('flag')}", False),
        ("race@ings.cu", False),
        ("stream,bounds@findings.cu", False),
    ],
)
def test_what_a_rule_matches(device, module, ints, allow, rule, is_allowed):
    allow(rule)
    before = _allowing.allowed.total()
    module["publish"](ints(), grid=2, block=1)
    if is_allowed:
        device.synchronize()
    else:
        assert found(device) == [("race", line_of("reader"))]
    assert _allowing.allowed.total() - before == is_allowed


@pytest.mark.parametrize("rule", ["races", "race@", "race:3", "@findings.cu"])
def test_a_wrong_rule_is_refused_at_the_launch(module, ints, allow, rule):
    x = ints()
    allow(rule)
    with pytest.raises(ValueError, match=f"UNIGPU_CHECK_ALLOW: '{rule}' is no rule.* uninit"):
        module["publish"](x, grid=1, block=1)


def test_allowed_findings_hide_no_other(device, module, ints, allow):
    allow(f"race@findings.cu:{line_of('harmless')}", "shift")
    flag, out = ints(), ints()
    for _ in range(300):
        module["same_flag"](flag, out, grid=2, block=2)
    module["three_bugs"](flag, out, grid=2, block=32)
    assert found(device) == [("race", line_of("flag")), ("bounds", line_of("overrun"))]


@pytest.mark.parametrize("wait", ["stream", "event", "array", "another device"])
def test_every_wait_passes_over_what_is_allowed(device, module, ints, allow, wait):
    allow("race")
    flag, out, other = ints(), ints(), unigpu.device("cpu").create_stream()
    module["same_flag"](flag, out, grid=2, block=32)
    stream = device.default_stream
    other.wait(stream)
    waits = {"stream": stream, "event": stream.record(), "array": out, "another device": other}
    waits[wait].synchronize()
    assert (out.to_numpy() == 7).all()


def test_streams_and_exports_can_be_allowed(device, module, ints, allow):
    x, y, stream = ints(), ints(), device.create_stream()
    device.synchronize()
    x.fill(3, stream=stream)
    assert [f.kind for f in error_at(lambda: x.__dlpack__(stream=-1)).findings] == ["export"]
    allow("export")
    x.__dlpack__(stream=-1)
    y.copy_from(x, stream=device.create_stream())
    assert [kind for kind, _ in found(device)] == ["stream"]


def test_no_rule_allows_a_launch_that_was_cut_short(device, module, ints, allow):
    allow("bounds", "race")
    module["wild"](ints(), grid=1, block=1)
    error = error_at(device.synchronize)
    assert [(f.kind, f.line) for f in error.findings] == [("bounds", line_of("wild"))]
    assert "no rule can allow it" in str(error)
    module["race_then_trap"](ints(), grid=2, block=1)
    with pytest.raises(unigpu.KernelError, match=r"trap$") as caught:
        device.synchronize()
    assert type(caught.value) is unigpu.KernelError


def test_a_fault_after_a_finding_is_told_with_it(device, module, ints):
    module["race_then_trap"](ints(), grid=2, block=1)
    error = error_at(device.synchronize)
    assert ([f.kind for f in error.findings], str(error)[-4:]) == (["race"], "trap")


def test_a_kernel_that_a_finding_made_endless_is_ended(device, module):
    module["endless"](device.empty(1, np.int32), grid=1, block=1)
    assert found(device) == [("uninitialised", line_of("endless"))]


@pytest.mark.parametrize("writer", [0, 1, 32, 127])
def test_a_write_races_with_other_warps_reads(device, module, ints, writer):
    module["write_after_reads"](ints(128), writer, grid=1, block=128)
    message = str(error_at(device.synchronize))
    assert f"findings.cu:{line_of('late write')}," in message
    assert "race in shared memory: this write conflicts with a read" in message
    module["write_after_reads"](ints(128), writer, grid=1, block=32)
    device.synchronize()


@pytest.mark.parametrize("is_inlined", ["true", "false"])
def test_a_helpers_barrier_is_two_if_it_is_called_from_two_branches(
    device, module, ints, is_inlined
):
    kernel = module[f"two_branches<{is_inlined}>"]
    kernel(ints(), 64, grid=1, block=64)
    module["one_barrier_between_branches"](ints(), grid=1, block=64)
    device.synchronize()
    kernel(ints(), 32, grid=1, block=64)
    (finding,) = error_at(device.synchronize).findings
    assert finding.kind == "barrier"
    assert all(f"cu:{line_of(f'{x} branch')}" in finding.message for x in ("first", "second"))


@pytest.mark.parametrize("which", range(3))
def test_an_overrun_of_a_variable_through_a_pointer(device, module, ints, which):
    module["read_variable"](out := ints(1), which, 0, grid=1, block=1)
    module["read_variable"](ints(1), which, 7, grid=1, block=1)
    assert out.item() == which
    for index in (8, 1000):
        module["read_variable"](out, which, index, grid=1, block=1)
        assert found(device) == [("bounds", line_of("take"))]


def test_an_overrun_of_a_local_array_through_a_pointer(device, module, ints, compiler):
    if "clang" in compiler:
        pytest.skip("only g++ is asked for the sizes of objects")
    module["write_local"](out := ints(1), 3, grid=1, block=1)
    assert out.item() == 3
    module["write_local"](out, 4, grid=1, block=1)
    assert found(device) == [("bounds", line_of("put"))]


@pytest.mark.parametrize("has_barrier", [False, True])
def test_the_last_block_may_reset_its_counter(device, module, ints, has_barrier):
    for _ in range(2):
        module["last_block_resets"](parts := ints(), has_barrier, grid=5, block=32)
        assert parts[0].item() == 5
    module["highest_block_resets"](device.zeros(1, np.uint32), grid=5, block=1)
    assert [kind for kind, _ in found(device)] == ["race"]


@pytest.mark.parametrize("alignment", [128, 512])
def test_an_over_aligned_struct_by_value(module, ints, alignment):
    dtype = np.dtype({"names": ["value"], "formats": ["i4"], "itemsize": alignment})
    for value in range(8):
        given = np.array([(value,)], dtype)[0]
        module[f"over_aligned<{alignment}>"](1, given, out := ints(1), grid=1, block=1)
        assert out.item() == value + 1


@pytest.mark.parametrize(("name", "lanes"), [("float", 1), ("float4", 4)])
def test_unwritten_shared_memory_may_be_copied_but_not_used(device, module, name, lanes):
    data = np.arange(32 * lanes, dtype=np.float32)
    source, out = device.asarray(data), device.zeros(data.size, np.float32)
    module[f"copy_unwritten<{name}>"](source, out, 20, 20, grid=1, block=32)
    np.testing.assert_array_equal(out.to_numpy()[: 20 * lanes], data[: 20 * lanes])
    module[f"copy_unwritten<{name}>"](source, out, 20, 21, grid=1, block=32)
    assert found(device) == [("uninitialised", line_of("use"))]
