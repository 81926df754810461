"""The messages and folds of one allreduce."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterator
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from unigpu import _log
from unigpu.backend.errors import Error
from unigpu.mpi._library import mpi, mpi_reaches

if TYPE_CHECKING:
    from unigpu._reduction.operator import ReductionOp
    from unigpu._runtime.arrays.array import Array
    from unigpu._runtime.queue.stream import Stream

# Bounds the extra memory, and keeps each count within the int that MPI 3 takes.
_MESSAGE_BYTES = 16 << 20


class Group:
    """Keeps the ranks in step: one that fails goes on sending until all can be told."""

    def __init__(self, comm: Any) -> None:
        self.comm = comm
        self.plan = ""
        self.failure: Exception | None = None

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failure = self.failure or error

    def agree(self) -> None:
        """Raises on every rank, unless all have the same plan and none has failed."""
        digest = int.from_bytes(hashlib.sha256(self.plan.encode()).digest()[:7])
        extremes = np.array([digest, -digest, self.failure is not None], np.int64)
        self.comm.Allreduce(mpi().IN_PLACE, extremes, mpi().MAX)
        if extremes[0] == -extremes[1] and not extremes[2]:
            return
        failure = self.failure and f"{type(self.failure).__name__}: {self.failure}"
        reports = self.comm.allgather((self.plan, failure))
        plans = [(rank, plan) for rank, (plan, _) in enumerate(reports) if plan]
        for rank, plan in plans:
            if plan != plans[0][1]:
                raise ValueError(
                    f"the ranks disagree about allreduce: rank {plans[0][0]} has {plans[0][1]}, "
                    f"but rank {rank} has {plan}"
                ) from self.failure
        if self.failure is not None:
            raise self.failure
        rank, failure = next((rank, text) for rank, (_, text) in enumerate(reports) if text)
        raise Error(f"allreduce failed on rank {rank} with {failure}")


class Exchange:
    """One allreduce, as a reduce-scatter and then an allgather.

    The array is cut into a block for each rank. A rank starts out holding all blocks, counted from
    its own, and in each round hands the later half of them to the rank that owns the first of
    those. The same rounds in reverse spread the results. So a rank sends each other block twice,
    in about 2 log2(ranks) rounds. Each element's last fold happens on one rank only, and is copied
    from there, so it does not matter if backends round differently.
    """

    def __init__(self, op: ReductionOp, array: Array, stream: Stream, group: Group) -> None:
        """Does all that can fail for a bad argument, and changes nothing."""
        if array.dtype != op.rhs:
            raise TypeError(f"{op.name} folds {op.rhs}, but the array's dtype is {array.dtype}")
        if array._readonly:
            raise ValueError("the array is read-only, and allreduce works in place")
        device = array.device
        self._op, self._array, self._stream, self._group = op, array, stream, group
        self._rank, self._ranks = group.comm.rank, group.comm.size
        self._step = max(1, _MESSAGE_BYTES // array.dtype.itemsize)
        array.synchronize()
        self._packed = array if array._contiguous else device.empty(array.shape, array.dtype)
        if self._packed is not array:
            self._packed.copy_from(array, stream=stream)
        self._flat = self._packed.reshape(-1)
        length, direct = max(2, min(self._step, array.size)), mpi_reaches(device)
        self._inbox = device.empty(length, array.dtype, kind="device" if direct else "pinned")
        self._outbox = None if direct else device.empty(length, array.dtype, kind="pinned")
        self._inbox[:2].fill(op.identity, stream=stream)
        op.fold(self._inbox[:1], self._inbox[1:2], stream=stream)  # Meets any CompileError.
        stream.synchronize()
        route = "directly" if direct else "through pinned memory"
        _log.debug("mpi", "allreduce %s on %d ranks, %s", group.plan, self._ranks, route)

    def run(self) -> None:
        rounds, held = [], self._ranks
        while held > 1:
            kept = (held + 1) // 2
            rounds.append((kept, held - kept))
            held = kept
        me = self._rank
        for kept, count in rounds:
            given, taken = self._pieces(me + kept, count), self._pieces(me, count)
            self._swap(given, me + kept, taken, me - kept, fold=True)
        for kept, count in reversed(rounds):
            given, taken = self._pieces(me, count), self._pieces(me + kept, count)
            self._swap(given, me - kept, taken, me + kept, fold=False)
        with self._group.attempt():
            if self._packed is not self._array and self._group.failure is None:
                self._array.copy_from(self._packed, stream=self._stream)
            self._stream.synchronize()

    def _pieces(self, first: int, count: int) -> list[Array]:
        """The messages that make up `count` blocks, which may wrap round the array's end."""
        ranks, size, step = self._ranks, self._flat.size, self._step
        first %= ranks
        pieces = []
        for low, high in ((first, min(first + count, ranks)), (0, first + count - ranks)):
            start, end = size * low // ranks, size * high // ranks
            pieces += [self._flat[at : min(at + step, end)] for at in range(start, end, step)]
        return pieces

    def _swap(
        self, given: list[Array], receiver: int, taken: list[Array], sender: int, *, fold: bool
    ) -> None:
        group, stream, nobody = self._group, self._stream, mpi().PROC_NULL
        for piece, target in zip_longest(given, taken):
            sent, received = piece, None if target is None else self._inbox[: target.size]
            if self._outbox is None and not fold:
                received = target
            with group.attempt():
                if piece is not None and self._outbox is not None:
                    sent = self._outbox[: piece.size]
                    sent.copy_from(piece, stream=stream)
                stream.synchronize()
            group.comm.Sendrecv(
                _message(sent),
                nobody if sent is None else receiver % self._ranks,
                recvbuf=_message(received),
                source=nobody if received is None else sender % self._ranks,
            )
            if received is not None and received is not target and group.failure is None:
                with group.attempt():
                    if fold:
                        self._op.fold(target, received, stream=stream)
                    else:
                        target.copy_from(received, stream=stream)


def _message(array: Array | None) -> Any:
    if array is None:
        return None
    array._context.checker.shown_to_host(array._address, array.nbytes)
    return [mpi().buffer.fromaddress(array._address, array.nbytes), mpi().BYTE]
