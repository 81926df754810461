# Who still needs what. The scheme is described in timeline.py.
#
# Nothing here takes a lock: each update runs under the GIL with no call that could release it.

cdef extern from "<sched.h>" nogil:
    int sched_yield()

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


def yield_processor():
    """Lets other threads run, without the cost of a sleep."""
    with nogil:
        sched_yield()


cdef class TimelineBase:
    cdef public uintptr_t handle
    cdef public uint64_t issued, completed, observed, due
    cdef readonly int64_t dropped_bytes
    cdef readonly list dropped

    def __cinit__(self):
        self.dropped = []

    def stamp(self, *leases):
        """Records that the operation just queued uses what `leases` hold."""
        self.commit(leases, len(leases))

    cdef int commit(self, tuple leases, Py_ssize_t count) except -1:
        # The ticket is taken after the work was queued, so a marker that reads it covers the work.
        cdef Resource resource
        cdef bint shared = False
        cdef Py_ssize_t index
        self.issued += 1
        for index in range(count):
            resource = (<Lease?>leases[index]).resource
            resource.use(self)
            shared |= resource.producer is not None
        if shared:
            self.hold_back({(<Lease>lease).resource.producer for lease in leases[:count]} - {None})
        if self.issued >= self.due:
            self.maintain()
        return 0

    def settle_dropped(self):
        """Passes on each dropped resource that this stream has finished with."""
        cdef Resource resource
        cdef list waiting = self.dropped
        self.dropped = []
        self.dropped_bytes = 0
        for resource in waiting:
            resource.settle(False)


cdef class StreamBase:
    cdef public DeviceBase _device
    cdef public TimelineBase _timeline
    # None once it is closed. Each operation holds it, so that the handle outlives the operation.
    cdef public Lease _lease


@cython.final
@cython.no_gc
cdef class Resource:
    """Something that queued work may need: a block of memory, a module or a Python object."""

    cdef readonly DeviceBase device
    cdef readonly uintptr_t address
    cdef readonly int64_t nbytes
    cdef public object owner
    cdef public list home
    cdef public list cleanups
    cdef public bint exported
    cdef public object producer
    # The latest use, and the last one on each other stream.
    cdef TimelineBase timeline
    cdef uint64_t ticket
    cdef dict earlier

    def __init__(self, DeviceBase device not None, uintptr_t address=0, int64_t nbytes=0, owner=None):
        self.device = device
        self.address = address
        self.nbytes = nbytes
        self.owner = owner

    cdef inline int use(self, TimelineBase timeline) except -1:
        cdef TimelineBase previous = self.timeline
        cdef uint64_t ticket = self.ticket
        self.timeline = timeline
        self.ticket = timeline.issued
        if previous is not timeline and previous is not None and ticket > previous.observed:
            self.remember(previous, ticket)
        return 0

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
            self.device._released.append(self)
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
        if exiting or resource.device._fork_depth != fork_depth:
            Py_INCREF(resource)
            return
        if resource.exported:
            # Another library may have queued work on it, most likely on the default stream.
            resource.exported = False
            default = resource.device._default_stream._timeline
            default.issued += 1
            resource.use(default)
        resource.settle(True)


cdef inline Lease new_lease(Resource resource):
    cdef Lease lease = Lease.__new__(Lease)
    lease.resource = resource
    return lease
