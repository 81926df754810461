# Who still needs what. The scheme is described in queue/timeline.py.
#
# Nothing here takes a lock: each update runs under the GIL with no call that could release it.

# Dropping this much busy memory makes its stream look for finished work at the next operation.
cdef int64_t URGENT_BYTES = 64 << 20

cdef unsigned int fork_depth = 0
cdef bint exiting = False


def _count_fork():
    global fork_depth
    fork_depth += 1


os.register_at_fork(after_in_child=_count_fork)


def stop_releasing():
    """From now on nothing that is dropped is released: queued work may outlive Python."""
    global exiting
    exiting = True


def keep_forever(obj):
    """Keeps `obj` alive through the interpreter's shutdown."""
    Py_INCREF(obj)


@cython.final
@cython.no_gc
cdef class Resource:
    """Something that queued work may need: a block of memory, a module or a Python object."""

    cdef readonly ContextBase context
    cdef readonly uintptr_t address
    cdef readonly int64_t nbytes
    cdef public object owner
    # `home` is the pool's free list to which a block returns.
    cdef list home, cleanups
    # Whether another library has it, and may queue work that no timeline knows of.
    cdef public bint exported
    # The handle of another library's stream, which is made to wait for each of our uses, or None.
    cdef public object producer
    # The latest use, and the last one on each other stream.
    cdef TimelineBase timeline
    cdef uint64_t ticket
    cdef dict earlier

    def __init__(self, ContextBase context not None, uintptr_t address=0, int64_t nbytes=0, owner=None):
        self.context = context
        self.address = address
        self.nbytes = nbytes
        self.owner = owner

    def add_cleanup(self, cleanup):
        """It runs before those added earlier. One that raises is run again later."""
        if self.cleanups is None:
            self.cleanups = []
        self.cleanups.append(cleanup)

    cdef inline int use(self, TimelineBase timeline) except -1:
        if self.timeline is not timeline:
            return self.move_to(timeline)
        self.ticket = timeline.issued
        return 0

    cdef int move_to(self, TimelineBase timeline) except -1:
        cdef TimelineBase previous = self.timeline
        cdef uint64_t ticket = self.ticket
        self.timeline = timeline
        self.ticket = timeline.issued
        if previous is not None and ticket > previous.observed:
            self.remember(previous, ticket)
        return 0

    def outlast(self, TimelineBase timeline not None):
        """Counts it as used by all that is queued there so far."""
        self.use(timeline)

    cdef int remember(self, TimelineBase timeline, uint64_t ticket) except -1:
        cdef Py_ssize_t count
        if self.earlier is None:
            fresh = {}
            if self.earlier is None:  # Making a dict can run the collector, and so other threads.
                self.earlier = fresh
        count = len(self.earlier)
        if self.earlier.get(timeline, 0) < ticket:
            self.earlier[timeline] = ticket
        # Pruning only as the size reaches a power of two keeps the cost linear in the streams.
        if len(self.earlier) > count >= 8 and count & (count - 1) == 0:
            for other in list(self.earlier):
                if self.earlier.get(other, 0) <= (<TimelineBase>other).observed:
                    self.earlier.pop(other, None)
        return 0

    def uses(self):
        """The last ticket on each timeline whose use the program has not yet waited for."""
        found = {} if self.earlier is None else self.earlier.copy()
        if self.timeline is not None:
            found[self.timeline] = self.ticket
        return [use for use in found.items() if use[1] > (<TimelineBase>use[0]).observed]

    def is_used_only_on(self, TimelineBase timeline):
        """Whether a wait for this timeline leaves no use of the resource to wait for."""
        if self.exported or self.earlier:
            return False
        return self.timeline is None or self.timeline is timeline or self.ticket <= self.timeline.observed

    cdef TimelineBase busy_on(self):
        if self.timeline is not None and self.ticket > self.timeline.completed:
            return self.timeline
        if self.earlier is not None:
            for timeline, ticket in self.earlier.items():
                if ticket > (<TimelineBase>timeline).completed:
                    return timeline
        return None

    cdef int settle(self, bint just_dropped) except -1:
        # Only ever appends to a list, so that it is safe in a finalizer.
        cdef TimelineBase timeline = self.busy_on()
        if timeline is not None:
            timeline.dropped.append(self)
            timeline.dropped_bytes += self.nbytes
            if just_dropped and timeline.dropped_bytes >= URGENT_BYTES:
                timeline.due = 0
        elif self.cleanups:
            self.context.released.append(self)
        elif self.home is not None:
            self.timeline = None
            self.earlier = None
            self.home.append(self)
        return 0


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Lease:
    """The program's claim on a resource. Dropping it starts the resource's release."""

    cdef readonly Resource resource

    def __init__(self, Resource resource not None):
        self.resource = resource

    def __dealloc__(self):
        cdef Resource resource = self.resource
        cdef TimelineBase default
        if resource is None:
            return
        if exiting or resource.context.fork_depth != fork_depth:
            Py_INCREF(resource)
            return
        if resource.exported:
            # Another library may have queued work on it, most likely on the default stream.
            resource.exported = False
            default = resource.context.default_stream._timeline
            default.issued += 1
            resource.use(default)
        resource.settle(True)


cdef inline Lease new_lease(Resource resource):
    cdef Lease lease = Lease.__new__(Lease)
    lease.resource = resource
    return lease


cdef PyObject** leases_in(tuple leases) except NULL:
    for lease in leases:
        if type(lease) is not Lease:
            raise TypeError(f"expected a lease, not {type(lease).__name__}")
    return PySequence_Fast_ITEMS(leases)


def consume(list items, release, Py_ssize_t keep=0):
    """Passes all but `keep` items to `release`. Safe with other threads doing the same.

    An item whose release raises is put back, so every release must be safe to repeat.
    """
    while len(items) > keep:
        item = items.pop()
        try:
            release(item)
        except DeviceLostError:
            pass  # It went with the device.
        except BaseException:
            items.append(item)
            raise


def clean_up(Resource resource):
    """Runs the cleanups of a resource that is dropped and idle, and sends it to its free list."""
    consume(resource.cleanups, call)
    resource.settle(False)
