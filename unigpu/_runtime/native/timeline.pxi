# A stream's counters, and the wait for short work. The scheme is described in queue/timeline.py.

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef enum:
    # Most work that ends within this time is waited for with no event, and with no Python.
    BRIEF_WAIT_NS = 200_000
    # Until then a thread keeps its processor: giving it up costs about as much as the wait.
    BUSY_WAIT_NS = 20_000


def yield_processor():
    """Lets other threads run, without the cost of a sleep."""
    with nogil:
        sched_yield()


cdef inline int64_t now_ns() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec * 1_000_000_000 + now.tv_nsec


cdef inline bint spin(int64_t start_ns) noexcept nogil:
    """One turn of a brief wait. False once it has lasted long enough."""
    cdef int64_t waited = now_ns() - start_ns
    if waited > BUSY_WAIT_NS:
        sched_yield()
    return waited < BRIEF_WAIT_NS


@cython.final
@cython.no_gc
cdef class Marker:
    """An event, taken from `spares`, to which it returns when nothing refers to it.

    Raises `IndexError` if there is no spare one.
    """

    cdef readonly uintptr_t handle
    cdef readonly uint64_t ticket
    cdef list spares
    cdef object spare

    def __init__(self, list spares not None, uint64_t ticket):
        self.spare = spares.pop()
        self.spares, self.handle, self.ticket = spares, self.spare[0], ticket

    def __dealloc__(self):
        if self.spares is not None:
            self.spares.append(self.spare)


cdef class PendingErrorsBase:
    cdef public object fault
    cdef readonly dict index_reports

    def __cinit__(self):
        self.index_reports = {}

    cpdef bint exist(self) except -1:
        """Whether a wait has something to raise."""
        if self.fault is not None:
            return True
        for report in self.index_reports:
            if (<int64_t*>(<ArrayBase?>report)._address)[0] != 0:
                return True
        return False

    cdef int forget_reports(self, uint64_t completed) except -1:
        """Stops watching the reports that this stream's work can no longer set. A graph's replay
        on another stream may still set one, and that error is not this stream's."""
        for report, ticket in list(self.index_reports.items()):
            if ticket <= completed and (<int64_t*>(<ArrayBase?>report)._address)[0] == 0:
                self.index_reports.pop(report, None)
        return 0


cdef class TimelineBase:
    cdef readonly ContextBase context
    cdef readonly uintptr_t handle
    cdef public uint64_t issued, completed, observed, due
    cdef readonly int64_t dropped_bytes
    cdef readonly list dropped
    cdef readonly PendingErrorsBase errors
    cdef readonly object lock, markers
    cdef readonly Marker last_done
    cdef public bint has_ended, is_fleeting
    # Under the checker, work that housekeeping finds done still needs the program's own wait.
    cdef readonly bint is_strict

    def __init__(self, ContextBase context, uintptr_t handle, PendingErrorsBase errors, bint is_strict):
        self.context, self.handle, self.errors, self.is_strict = context, handle, errors, is_strict
        self.dropped, self.markers, self.lock = [], deque(), _thread.RLock()

    def stamp(self, *leases):
        """Records that the operation just queued uses what `leases` hold."""
        self.commit(leases_in(leases), len(leases))

    cdef inline int commit(self, PyObject** leases, Py_ssize_t count) except -1:
        # The ticket is taken after the work was queued, so a marker that reads it covers the work.
        cdef bint shared = False
        cdef Py_ssize_t index
        self.issued += 1
        for index in range(count):
            (<Lease>leases[index]).resource.use(self)
            shared |= (<Lease>leases[index]).resource.producer is not None
        if shared or self.issued >= self.due:
            self.follow_up(leases, count if shared else 0)
        return 0

    cdef int follow_up(self, PyObject** leases, Py_ssize_t count) except -1:
        if count:
            self.hold_back({(<Lease>leases[index]).resource.producer for index in range(count)} - {None})
        if self.issued >= self.due:
            self.maintain()
        return 0

    cpdef advance(self, uint64_t ticket, Marker marker=None, bint observed=False):
        """Takes note that every operation up to `ticket` is done."""
        self.lock.acquire()
        try:
            if ticket > self.completed:
                self.completed = ticket
                if self.is_strict and marker is not None:
                    self.last_done = marker
            while self.markers and (<Marker>self.markers[0]).ticket <= ticket:
                self.markers.popleft()
            if self.errors.index_reports:
                self.errors.forget_reports(self.completed)
            if observed or not (self.is_strict or self.errors.exist()):
                self.observed = max(self.observed, ticket)
            if self.observed >= self.completed:
                self.last_done = None
        finally:
            self.lock.release()
        if self.dropped:
            self.settle_dropped()
        if self.has_ended:
            self.leave_if_finished()

    cdef int settle_dropped(self) except -1:
        """Passes on each dropped resource that this stream has finished with."""
        cdef Resource resource
        cdef list fresh = []
        cdef list waiting = self.dropped
        self.dropped = fresh
        self.dropped_bytes = 0
        for resource in waiting:
            resource.settle(False)
        return 0

    cdef Lease take_back(self, list home, owner):
        """A lease on something just dropped that only this stream still uses, or None.

        That is a block of the free list `home`, or with no `home`, the foreign array `owner`.
        """
        cdef Resource resource
        cdef list dropped = self.dropped
        cdef Py_ssize_t index
        for index in range(len(dropped) - 1, max(len(dropped) - 17, -1), -1):
            resource = <Resource>dropped[index]
            if (
                resource.home is home and (home is not None or resource.owner is owner)
                and resource.timeline is self and resource.producer is None
                and not resource.earlier and not resource.cleanups
            ):
                del dropped[index]
                self.dropped_bytes -= resource.nbytes
                return new_lease(resource)
        return None

    cpdef bint is_captured(self) except -1:
        """Whether another library's capture is in the way. Safe when the stream may be gone."""
        self.lock.acquire()
        try:
            return not (self.has_ended or self.is_fleeting) and self.context.capture_state(self.handle) != NOT_CAPTURED
        finally:
            self.lock.release()

    def wait_briefly(self):
        """The program's wait for all that is queued, if that ends soon. Says whether it did.

        The caller keeps the stream's handle valid.
        """
        cdef ContextBase context = self.context
        cdef Entries* entries = &context.entries
        cdef uint64_t ticket = self.issued
        cdef Visit visit
        cdef int code, restored = 0
        cdef int64_t start_ns
        cdef CaptureState state = NOT_CAPTURED
        if entries.stream_done == 0 or self.is_strict or self.errors.fault is not None:
            return False
        with nogil:
            code = enter(entries, &visit, True)
            if code == 0:
                code = entries.not_ready
                state = ask_capture_state(entries, self.handle)
                if state == NOT_CAPTURED:
                    start_ns = now_ns()
                    while True:
                        code = (<HandleFunction>entries.stream_done)(self.handle)
                        if code != entries.not_ready or not spin(start_ns):
                            break
                restored = leave(entries, &visit)
        if state == BLOCKED_BY_CAPTURE:
            context.capture_state(self.handle)  # This clears HIP's last error.
        if code == entries.not_ready:
            return False
        if code != 0 or restored != 0:
            raise context.driver.queue_error("stream_done", code or restored)
        context.driver.flush_output()
        self.advance(ticket, None, True)
        if context.released or context.ended:
            context.collect()
        if self.errors.exist():
            self.raise_pending()
        return True

    # What the subclass supplies

    def maintain(self):
        """Called after an operation, once `issued` has reached `due`."""
        raise NotImplementedError

    def follow(self, stream):
        """Holds later work until what is now queued on a foreign stream is done."""
        raise NotImplementedError

    def hold_back(self, streams):
        """Holds later work on foreign streams until what is now queued here is done."""
        raise NotImplementedError

    def wait_for_all(self):
        """The program's wait for all that is queued."""
        raise NotImplementedError

    def raise_pending(self):
        """Raises, once, what `errors` holds."""
        raise NotImplementedError

    def leave_if_finished(self):
        """Called after progress on a stream that has ended."""
        raise NotImplementedError
