# Which bytes of a pool are free. Each block is in exactly one place at every moment at which Python
# can run: in a lease, on a free list or in the arena. The policy is in memory/pool.py.

cpdef int64_t size_class(int64_t nbytes) noexcept:
    """Rounds up to one of eight steps between two powers of two, each of 256 bytes to 2 MiB."""
    cdef int64_t step = 256
    while step << 4 <= nbytes and step < 2 << 20:
        step <<= 1
    return (nbytes + step - 1) & -step


@cython.final
cdef class Segment:
    """What one call of the driver's `allocate` returned."""

    cdef readonly uintptr_t address
    cdef readonly int64_t nbytes
    cdef readonly bint shared
    cdef public object export

    def __init__(self, uintptr_t address, int64_t nbytes, *, bint shared):
        self.address, self.nbytes, self.shared = address, nbytes, shared


@cython.final
cdef class Arena:
    """Best-fit allocation of ranges within segments, with neighbours merged as they come back."""

    cdef readonly int64_t free_bytes
    cdef list by_size
    cdef dict by_start, start_by_end

    def __cinit__(self):
        self.by_size, self.by_start, self.start_by_end = [], {}, {}

    cpdef tuple take(self, int64_t nbytes):
        """The start and the segment of a range, from the smallest free one that fits, or None."""
        position = bisect_left(self.by_size, (nbytes, 0))
        if position == len(self.by_size):
            return None
        start = self.by_size[position][1]
        size, segment = self.remove(start)
        if size > nbytes:
            self.insert(start + nbytes, size - nbytes, segment)
        return start, segment

    cpdef give(self, uintptr_t start, int64_t nbytes, Segment segment):
        """Adds a free range: one that `take` returned, or a whole new segment."""
        cdef uintptr_t end = start + nbytes
        if end in self.by_start and end < segment.address + segment.nbytes:
            end += self.remove(end)[0]
        if start in self.start_by_end and start > segment.address:
            start = self.start_by_end[start]
            self.remove(start)
        self.insert(start, end - start, segment)

    cpdef list unused_segments(self):
        return [segment for size, segment in self.by_start.values() if size == segment.nbytes]

    cdef insert(self, start, nbytes, segment):
        insort(self.by_size, (nbytes, start))
        self.by_start[start] = (nbytes, segment)
        self.start_by_end[start + nbytes] = start
        self.free_bytes += nbytes

    cdef tuple remove(self, start):
        nbytes, segment = self.by_start.pop(start)
        del self.start_by_end[start + nbytes]
        del self.by_size[bisect_left(self.by_size, (nbytes, start))]
        self.free_bytes -= nbytes
        return nbytes, segment


cdef class PoolBase:
    """The subclass holds a lock round each call, except `reuse_listed`."""

    cdef ContextBase context
    cdef readonly dict free_lists
    cdef Arena arena
    cdef bint pooled
    cdef readonly int64_t reserved_bytes
    # It is never returned to the driver.
    cdef readonly Segment kept_segment
    # Idle segments on their way back to the driver.
    cdef list to_free

    def __init__(self, ContextBase context not None, dict free_lists not None, bint pooled):
        self.context, self.free_lists, self.pooled = context, free_lists, pooled
        self.arena, self.to_free = Arena(), []

    def listed_bytes(self):
        return sum([size * len(blocks) for size, blocks in list(self.free_lists.items())])

    def idle_bytes(self):
        waiting = sum([(<Segment>segment).nbytes for segment in self.to_free])
        return self.arena.free_bytes + self.listed_bytes() + waiting

    def reuse_listed(self, size):
        cdef list blocks = self.free_lists.get(size)
        return new_lease(blocks.pop()) if blocks else None

    def reuse_range(self, int64_t size):
        place = self.arena.take(size)
        return None if place is None else self.lease_block(place[0], place[1], size)

    def grow(self, int64_t nbytes, int64_t size, bint shared):
        """A block of `size` bytes at the start of a new segment of `nbytes`."""
        cdef Segment segment = self.new_segment(nbytes, shared)
        if nbytes > size:
            self.arena.give(segment.address + size, nbytes - size, segment)
        return self.lease_block(segment.address, segment, size)

    def keep_segment(self, int64_t nbytes):
        self.kept_segment = self.new_segment(nbytes, True)
        self.arena.give(self.kept_segment.address, nbytes, self.kept_segment)

    def merge_idle_blocks(self):
        cdef Resource block
        for block in self.take_idle_blocks(True):
            self.arena.give(block.address, block.nbytes, block.owner)

    def free_idle_segments(self, *, bint shared_too):
        """One that the driver refuses to free stays idle, and is tried again next time."""
        cdef Resource block
        cdef Segment segment
        for block in self.take_idle_blocks(False):
            self.to_free.append(block.owner)
        if shared_too:
            for segment in self.arena.unused_segments():
                if segment is not self.kept_segment:
                    self.arena.remove(segment.address)
                    self.to_free.append(segment)
        consume(self.to_free, self._free_once)

    def _free_once(self, Segment segment):
        """Safe to repeat, as `consume` demands: a segment that is gone has no bytes."""
        cdef int64_t nbytes = segment.nbytes
        cdef Once release = Once(self.free_segment, segment.address)
        if nbytes:
            try:
                release()
            finally:
                if release.function is None:
                    self.reserved_bytes -= nbytes
                    segment.nbytes = 0

    cdef Segment new_segment(self, int64_t nbytes, bint shared):
        cdef Segment segment = Segment(call_uninterrupted(self.allocate_segment, (nbytes,)), nbytes, shared=shared)
        self.reserved_bytes += nbytes
        return segment

    cdef Lease lease_block(self, uintptr_t address, Segment segment, int64_t size):
        cdef Resource block = Resource(self.context, address, size, segment)
        if self.pooled:
            block.home = self.free_lists.setdefault(size, [])
        else:
            block.cleanups = [partial(self._free_once, segment)]
        return new_lease(block)

    cdef list take_idle_blocks(self, bint shared):
        # `Device.empty` takes from the free lists with no lock, so each block is popped first.
        cdef list blocks, others, taken = []
        for blocks in list(self.free_lists.values()):
            others = []
            while blocks:
                block = blocks.pop()
                (taken if (<Segment>(<Resource>block).owner).shared == shared else others).append(block)
            blocks.extend(others)
        return taken

    # What the subclass supplies

    def allocate_segment(self, nbytes):
        """The address of new memory from the driver."""
        raise NotImplementedError

    def free_segment(self, address):
        raise NotImplementedError
