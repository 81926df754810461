"""What each rank runs. The arguments are the ranks' values of UNIGPU_BACKEND.

One job makes all the checks, since starting ranks costs more than any of them.
"""

import os
import sys
from unittest import mock

import numpy as np
import pytest
from mpi4py import MPI

import unigpu
import unigpu.mpi
from unigpu._runtime.queue.shutdown import open_contexts
from unigpu.mpi import _exchange, allreduce
from unigpu.testing.conformance.support import Guarded, pattern

world = MPI.COMM_WORLD
rank, ranks = world.rank, world.size
os.environ["UNIGPU_BACKEND"] = sys.argv[1 + rank]
dev = unigpu.mpi.local_device(world)
assert open_contexts() == [dev._context]
total = unigpu.reduction("sum", np.int64)


def everyones(shape, dtype=np.int64):
    return np.stack([pattern(shape, dtype, seed) for seed in range(ranks)])


def reduced(op, data, comm=world, **options):
    guarded = Guarded(dev, data, **options)
    allreduce(op, guarded.array, comm)
    result = guarded.read()
    assert len(set(comm.allgather(result.tobytes()))) == 1, "the ranks' bits differ"
    return result


def check_sizes_that_do_not_divide_among_the_ranks():
    for shape in (0, (), 1, ranks + 1, (7, 143)):
        data = everyones(shape)
        np.testing.assert_array_equal(reduced(total, data[rank]), data.sum(0), strict=True)


def check_every_number_of_ranks_and_the_bytes_sent():
    data = everyones(6000)
    for count in range(1, ranks + 1):
        comm, sizes = world.Split(int(rank < count), rank), []

        def record(array, sizes=sizes, original=_exchange._message):
            sizes.append(0 if array is None else array.nbytes)
            return original(array)

        if rank < count:
            with mock.patch.multiple(_exchange, _message=record, _MESSAGE_BYTES=5000):
                np.testing.assert_array_equal(reduced(total, data[rank], comm), data[:count].sum(0))
            assert sum(sizes[0::2]) == sum(sizes[1::2]) == 2 * 48000 * (count - 1) // count
            assert max(sizes, default=0) <= 5000
        comm.Free()


def check_views_kinds_and_streams():
    data = everyones((12, 10))
    array, stream, expected = dev.asarray(data[rank]), dev.create_stream(), data[rank].copy()
    total.apply(array, array)  # Still queued, and on another stream.
    allreduce(total, array[::-3, 1:].T, world, stream=stream)
    expected *= 2
    expected[::-3, 1:] = 2 * data.sum(0)[::-3, 1:]
    np.testing.assert_array_equal(array.to_numpy(), expected)
    np.testing.assert_array_equal(reduced(total, data[rank], kind="pinned"), data.sum(0))
    with dev.managed_numpy():
        host = data[rank].copy()
    allreduce(total, host, world)
    np.testing.assert_array_equal(host, data.sum(0))


def check_diff_folds_by_adding_and_div_by_multiplying():
    data = everyones(50) % 5 + 1
    for name, expected in (("diff", data.sum(0)), ("div", data.prod(0))):
        op = unigpu.reduction(name, np.int64)
        np.testing.assert_array_equal(reduced(op, data[rank]), expected)


def check_a_users_operator_that_rounds_differently_on_each_backend():
    record = np.dtype([("sum", "f4"), ("count", "i2")], align=True)
    code = """
    #ifdef UNIGPU_CPU
        lhs.sum += rhs.sum;
    #else
        lhs.sum = (lhs.sum + rhs.sum) * 1.0000002f;
    #endif
        lhs.count += rhs.count;"""
    op = unigpu.ReductionOp("tally", lhs=record, identity=(0, 0), apply=code)
    data = everyones(999, record)
    data["sum"] = np.random.default_rng(0).random(data.shape)
    result = reduced(op, data[rank])
    np.testing.assert_allclose(result["sum"], data["sum"].sum(0, np.float64), rtol=1e-5)
    np.testing.assert_array_equal(result["count"], data["count"].sum(0))


def check_the_programs_own_messages_are_left_alone():
    box = np.zeros(1, np.int64)
    request = world.Irecv(box, MPI.ANY_SOURCE, MPI.ANY_TAG)
    assert reduced(total, np.ones(9, np.int64)).tolist() == [ranks] * 9
    world.Send(np.array([77]), (rank + 1) % ranks)
    request.Wait()
    assert box[0] == 77


def check_disagreement_is_an_error_on_every_rank():
    data, odd = pattern(12, np.int64), rank == ranks - 1
    array = dev.asarray(data)
    for op, view in (
        (total, array[:11]),
        (total, array.reshape(3, 4)),
        (total, array.view(np.float64)),
        (unigpu.reduction("diff", np.int64), array),
    ):
        with pytest.raises(ValueError, match=f"disagree.*rank 0 has.*rank {ranks - 1} has"):
            allreduce(*((op, view) if odd else (total, array)), world)
    code, cap = "lhs = (lhs + rhs) % data.cap;", {"cap": np.int64(7 + odd)}
    capped = unigpu.ReductionOp("capped", lhs=np.int64, identity=0, apply=code, data=cap)
    with pytest.raises(ValueError, match="disagree"):
        allreduce(capped, array, world)
    with pytest.raises(TypeError, match="folds int64"):
        allreduce(total, array.view(np.float64), world)
    np.testing.assert_array_equal(array.to_numpy(), data)


def check_one_ranks_failure_reaches_the_others():
    array, odd = dev.zeros(12, np.int64), rank == 1
    for bad, error, text in (
        (np.zeros(12, np.int64), TypeError, "ordinary host memory"),
        (array[:1].broadcast_to(12), ValueError, "read-only"),
    ):
        with pytest.raises(error if odd else unigpu.Error, match=text):
            allreduce(total, bad if odd else array, world)
    outcomes = [None, unigpu.KernelError("planted")] if odd else None  # The first is a trial.
    with (
        mock.patch.object(total, "fold", side_effect=outcomes),
        pytest.raises(unigpu.Error, match="planted" if odd else "rank 1 with KernelError: planted"),
    ):
        allreduce(total, array, world)
    with pytest.raises(TypeError, match="communicator"):
        allreduce(total, array, None)
    with pytest.raises(ValueError, match="intracommunicator"):
        allreduce(total, array, MPI.COMM_NULL)
    assert reduced(total, np.ones(3, np.int64)).tolist() == [ranks] * 3


def check_staging_through_pinned_memory():
    data = everyones(1001)
    with mock.patch.multiple(_exchange, mpi_reaches=lambda _: False, _MESSAGE_BYTES=1000):
        np.testing.assert_array_equal(reduced(total, data[rank]), data.sum(0))


for name, check in list(globals().items()):
    if name.startswith("check_"):
        check()
used = world.gather(dev._spec)
if rank == 0:
    print("passed", *used)
