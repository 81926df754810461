"""cpu+check finds each planted bug, and names the kernel, file, line, block and thread."""

import re
from pathlib import Path

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import Latch

SOURCE = (Path(__file__).parent / "kernels" / "planted.cu").read_text().splitlines()


@pytest.fixture
def device():
    return unigpu.device("cpu+check")


@pytest.fixture
def planted(build):
    return build("cpu+check", "planted.cu")


def line_of(marker):
    return next(n for n, line in enumerate(SOURCE, 1) if line.endswith(f"// {marker}"))


def ints(count):
    return np.zeros(count, np.int32)


TRIPLES = np.zeros(1, [("a", "i4"), ("b", "i4"), ("c", "i4")])
PAST = "0 bytes past the end of an"
BEFORE = "4 bytes before the start of an"
GLOBAL = "out of bounds in global memory: 4 bytes,"
SHARED = "out of bounds in shared memory: 4 bytes,"
BETWEEN_BLOCKS = "race in global memory between blocks"

# The marked line, the arguments, grid, block, the block and thread at fault, and the message.
CASES = [
    ("read_at", (ints(32), ints(32), 1), 1, 32, 0, 31, f"read {GLOBAL} {PAST} allocation of 128"),
    ("read_at", (ints(32), ints(32), -1), 1, 32, 0, 0, f"read {GLOBAL} {BEFORE} allocation"),
    ("write_at", (ints(32), 1), 1, 32, 0, 31, f"write {GLOBAL} {PAST}"),
    ("write_at", (ints(32), -1), 1, 32, 0, 0, f"write {GLOBAL} {BEFORE}"),
    ("wrapped_index", (ints(32), ints(32)), 1, 32, 0, 0, f"{BEFORE} .*unsigned index"),
    ("atomic_at", (ints(31), 0), 1, 32, 0, 31, f"atomic .*{GLOBAL} {PAST}"),
    ("struct_copy", (TRIPLES, TRIPLES), 1, 2, 0, 1, "read out of bounds in global memory"),
    ("byte_copy", (ints(8), ints(4), 17), 1, 1, 0, 0, "write .* 17 bytes, running over the end"),
    ("static_shared write", (ints(32), 1, 0), 1, 32, 0, 31, f"write {SHARED} {PAST} array of 128"),
    ("static_shared write", (ints(32), -1, 0), 1, 32, 0, 0, f"write {SHARED} {BEFORE} array"),
    ("static_shared read", (ints(32), 0, 1), 1, 32, 0, 31, f"read {SHARED} {PAST}"),
    ("static_shared read", (ints(32), 0, -1), 1, 32, 0, 0, f"read {SHARED} {BEFORE}"),
    ("dynamic_shared", (ints(32), 1), 1, 32, 0, 31, f"write {SHARED} {PAST} array of 128"),
    ("dynamic_shared", (ints(32), -1), 1, 32, 0, 0, f"write {SHARED} {BEFORE}"),
    ("local_array", (ints(1), 4), 1, 1, 0, 0, "out of bounds: index 4 of an array"),
    ("local_array", (ints(1), -1), 1, 1, 0, 0, "out of bounds: index -1 of an array"),
    ("module_variable", (ints(1), 8), 1, 1, 0, 0, "out of bounds"),
    ("use_after_free", (ints(1),), 1, 1, 0, 0, "out of bounds in global memory"),
    ("misaligned_vector", (np.ones(8, "f4"),) * 2, 1, 1, 0, 0, "misaligned access: .* of 16"),
    ("misaligned_word", (ints(2),), 1, 1, 0, 0, "misaligned access: .* multiple of 4"),
    ("misaligned_shared", (ints(4),), 1, 1, 0, 0, "misaligned access: .* multiple of 16"),
    ("unwritten_shared", (ints(64),), 2, 32, 1, 16, "read of uninitialised shared memory"),
    ("shared_race", (ints(64), 1), 1, 64, 0, 1, "race in shared memory: this write .* a read"),
    ("shared_race", (ints(64), 63), 1, 64, 0, 1, "race in shared memory: this read .* a write"),
    ("warp_barrier_only", (ints(64),), 1, 64, 0, 32, "race in shared memory"),
    ("lost_update", (ints(1),), 2, 32, 1, 0, rf"{BETWEEN_BLOCKS}: .* block \(0, 0, 0\)"),
    ("lost_update_in_block", (ints(1),), 1, 32, 0, 1, "race in global memory within a block"),
    ("two_values_in_shared", (ints(32),), 1, 32, 0, 20, "race in shared memory: this write"),
    ("two_values_in_global", (ints(1),), 1, 32, 0, 31, "race in global memory within a block"),
    ("lanes_up_to_mine", (ints(32),), 1, 32, 0, 31, "bad shift: 32 bits are shifted by 32"),
    ("read_beside_atomic", (ints(2),), 2, 1, 1, 0, f"{BETWEEN_BLOCKS}: .* an atomic write"),
    *[("hand_off", (ints(3), fault), 2, 1, 1, 0, BETWEEN_BLOCKS) for fault in (1, 2, 3)],
    ("skipped_barrier", (ints(32),), 1, 32, 0, 0, r"divergent barrier: thread \(16, 0, 0\) exited"),
    ("two_barriers", (ints(32),), 1, 32, 0, 0, "divergent barrier: .* waits at another one"),
    ("mask_without_caller", (ints(32),), 1, 32, 0, 16, "bad warp mask: 0xffff leaves out lane 16"),
    ("mask_with_exited_lane", (ints(32),), 1, 32, 0, 0, "bad warp mask: .* 16, which exited"),
    ("mask_with_waiting_lane", (ints(32),), 1, 32, 0, 0, "bad warp mask: .* waits at a barrier"),
    ("source_outside_mask", (ints(32),), 1, 32, 0, 0, "bad warp mask: the shuffle reads lane 20"),
]


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_planted_bug_is_found(device, planted, compiler, case):
    marker, values, grid, block, at_block, at_thread, message = case
    name = marker.split()[0]
    if name in ("misaligned_vector", "misaligned_shared") and "clang" in compiler:
        pytest.skip("Clang does not check the alignment of a struct that is copied whole")
    arguments = [device.asarray(v) if isinstance(v, np.ndarray) else v for v in values]
    planted[name](*arguments, grid=grid, block=block, shared_bytes=128)
    with pytest.raises(unigpu.CheckError, match=message) as caught:
        device.synchronize()
    place = f"planted.cu:{line_of(marker)}, block ({at_block}, 0, 0), thread ({at_thread}, 0, 0):"
    assert re.match(rf"kernel {name} at \S*{re.escape(place)}", str(caught.value))
    device.synchronize()


def test_complete_hand_off_is_no_race(device, planted):
    data = device.zeros(3, np.int32)
    planted["hand_off"](data, 0, grid=2, block=1)
    assert data.to_numpy().tolist() == [7, 1, 7]


def test_empty_array_is_uninitialised_until_written(device, planted):
    source, out = device.empty(32, np.int32), device.empty(32, np.int32)
    source[:20].fill(3)
    planted["read_at"](source, out, 0, grid=1, block=32)
    with pytest.raises(unigpu.CheckError, match=r"thread \(20, 0, 0\): read of uninitialised glob"):
        device.synchronize()
    source[20:].copy_from(np.full(12, 4, np.int32))
    planted["read_at"](source, out, 0, grid=1, block=32)
    assert out.to_numpy().tolist() == [3] * 20 + [4] * 12


def test_copy_of_uninitialised_memory_is_uninitialised(device, planted):
    source, copy = device.empty(32, np.int32), device.zeros(32, np.int32)
    source[:8].fill(0)
    copy.copy_from(source)
    device.synchronize()
    planted["read_at"](copy, source, 0, grid=1, block=32)
    with pytest.raises(unigpu.CheckError, match=r"thread \(8, 0, 0\): read of uninitialised"):
        device.synchronize()


def test_data_that_equals_the_poison_is_initialised(device, planted):
    poison = device.empty(32, np.int32).to_numpy()
    out = device.empty(32, np.int32)
    planted["read_at"](device.asarray(poison), out, 0, grid=1, block=32)
    np.testing.assert_array_equal(out.to_numpy(), poison)


def test_writes_by_the_host_and_by_another_device_count(device, planted, build):
    managed, other = device.empty(32, np.int32, kind="managed"), device.empty(32, np.int32)
    np.asarray(managed)[:] = 5
    plain = unigpu.device("cpu")
    plain.compile("__global__ void f(int* x) { x[threadIdx.x] = 6; }")["f"](other, grid=1, block=32)
    plain.synchronize()
    for source, value in ((managed, 5), (other, 6), (plain.zeros(32, np.int32), 0)):
        out = device.empty(32, np.int32)
        planted["read_at"](source, out, 0, grid=1, block=32)
        assert (out.to_numpy() == value).all()


class TestStreams:
    @pytest.fixture(autouse=True)
    def prepare(self, device, planted):
        self.data, self.out = device.zeros(32, np.int32), device.zeros(32, np.int32)
        self.first, self.second = device.create_stream(), device.create_stream()
        self.planted = planted
        device.synchronize()
        yield
        vars(self).clear()

    def write(self, stream, part=slice(None)):
        self.planted["write_at"](self.data[part], 0, grid=1, block=16, stream=stream)

    def read(self, stream):
        self.planted["read_at"](self.data, self.out, 0, grid=1, block=32, stream=stream)

    def copy(self, stream):
        self.out.copy_from(self.data, stream=stream)

    def clear(self, stream):
        self.data.fill(0, stream=stream)

    @pytest.mark.parametrize("pair", ["write read", "write write", "write copy", "clear read"])
    @pytest.mark.parametrize("held", ["first", "second"])
    def test_race_is_found_whichever_runs_first(self, device, pair, held):
        one, other = (getattr(self, name) for name in pair.split())
        free = self.second if held == "first" else self.first
        with Latch(getattr(self, held)):
            one(self.first)
            other(self.second)
            free.synchronize()
        with pytest.raises(unigpu.CheckError, match="race between streams"):
            device.synchronize()

    def test_work_that_has_finished_unseen_still_races(self, device):
        self.write(self.first)
        with Latch(self.first) as latch:
            while not latch.is_reached:
                pass
            self.read(self.second)
            with pytest.raises(unigpu.CheckError, match="race between streams") as caught:
                self.second.synchronize()
        assert f"planted.cu:{line_of('read_at')}," in str(caught.value)
        assert re.search(rf"kernel write_at at \S*cu:{line_of('write_at')},", str(caught.value))

    def test_write_races_with_any_of_many_readers(self, device):
        readers = [device.create_stream() for _ in range(4)]
        for reader in readers:
            device.empty(32, np.int32).copy_from(self.data, stream=reader)
        for reader in readers[:2] + readers[3:]:
            self.first.wait(reader)
        self.write(self.first)
        with pytest.raises(unigpu.CheckError, match="race between streams"):
            device.synchronize()

    @pytest.mark.parametrize("how", ["stream", "event", "third", "host", "host event", "array"])
    def test_any_wait_orders_them(self, device, how):
        self.write(self.first)
        if how == "stream":
            self.second.wait(self.first)
        elif how == "event":
            self.second.wait(self.first.record())
        elif how == "third":
            third = unigpu.device("cpu").create_stream()
            third.wait(self.first)
            self.second.wait(third)
        else:
            {"host": self.first, "host event": self.first.record(), "array": self.data}[
                how
            ].synchronize()
        self.read(self.second)
        assert self.out.to_numpy().tolist() == [1] * 16 + [0] * 16

    def test_an_earlier_event_does_not(self, device):
        event = self.first.record()
        self.write(self.first)
        self.second.wait(event)
        self.read(self.second)
        with pytest.raises(unigpu.CheckError, match="race between streams"):
            device.synchronize()

    def test_different_bytes_do_not_race(self):
        self.write(self.first, slice(0, 16))
        self.write(self.second, slice(16, 32))
        assert (self.data.to_numpy() == 1).all()

    def test_unordered_export_needs_a_wait(self):
        self.write(self.first)
        with pytest.raises(unigpu.CheckError, match=r"unordered export: .* kernel write_at at"):
            self.data.__dlpack__(stream=-1)
        self.data[16:].__dlpack__(stream=-1)
        self.first.synchronize()
        self.read(self.second)
        self.data.__dlpack__(stream=-1)
        self.second.synchronize()

    def test_export_of_an_array_whose_work_is_held_back(self):
        with Latch(self.first):
            self.write(self.first)
            self.out.__dlpack__(stream=-1)
            with pytest.raises(unigpu.CheckError, match=r"unordered export: .* still queued"):
                self.data.__dlpack__(stream=-1)
