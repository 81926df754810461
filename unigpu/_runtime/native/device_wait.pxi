# The wait for a whole device. No vendor has a query for it, and the blocking call would hold Ctrl-C
# back, so the main thread hands that call to a helper and watches a counter.

cdef extern from "<semaphore.h>" nogil:
    ctypedef struct sem_t:
        pass
    int sem_init(sem_t*, int, unsigned)
    int sem_post(sem_t*)
    int sem_wait(sem_t*)
    int sem_trywait(sem_t*)

cdef extern from * nogil:
    """
    #define unigpu_load(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
    #define unigpu_store(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)
    """
    uint64_t atomic_load "unigpu_load"(uint64_t*)
    void atomic_store "unigpu_store"(uint64_t*, uint64_t)


@cython.final
cdef class DeviceWaiter:
    cdef ContextBase context
    cdef sem_t requests
    cdef uint64_t requested, served
    cdef bint has_helper
    # A failure stays until it is raised, even if the wait that met it was interrupted.
    cdef uint64_t code
    cdef list errors

    def __init__(self, ContextBase context not None):
        self.context, self.errors = context, []
        sem_init(&self.requests, 0, 0)

    cpdef bint is_forbidden(self, set timelines) except -1:
        """Whether another library is known to be capturing, which the wait would spoil."""
        cdef uintptr_t cupy_stream
        if self.context.entries.is_capturing == 0:
            return False
        for timeline in list(timelines):
            if (<TimelineBase>timeline).is_captured():
                return True
        return capturing_neighbour(self.context, &cupy_stream) is not None

    def wait_briefly(self, set timelines):
        """The program's whole wait, if that ends soon and has nothing to raise. Says whether it did."""
        cdef TimelineBase timeline
        cdef bint has_errors = False
        if self.context.entries.synchronize == 0 or not handles_signals() or self.is_forbidden(timelines):
            return False
        tickets = [(timeline, timeline.issued) for timeline in list(timelines)]
        number = self.request()
        if atomic_load(&self.served) < number or atomic_load(&self.code) != 0:
            return False
        for timeline, ticket in tickets:
            if timeline.is_strict:
                return False
            if <uint64_t>ticket > timeline.observed:
                timeline.advance(ticket, None, True)
            has_errors |= timeline.errors.exist()
        return not has_errors

    def start(self):
        """Begins a wait. Gives None if it is over already, and else a number for `is_over`."""
        if not handles_signals():
            self.context.driver.synchronize()
            return None
        number = self.request()
        return None if self.is_over(number) else number

    cdef uint64_t request(self) except 0:
        cdef uint64_t number = self.requested + 1
        cdef int64_t start_ns
        if not self.has_helper:
            _thread.start_new_thread(self._serve, ())
            self.has_helper = True
        atomic_store(&self.requested, number)
        with nogil:
            sem_post(&self.requests)
            start_ns = now_ns()
            while atomic_load(&self.served) < number and spin(start_ns):
                pass
        return number

    cpdef bint is_over(self, uint64_t number) except -1:
        """Raises what the driver reported."""
        cdef uint64_t code
        if atomic_load(&self.served) < number:
            return False
        if self.errors:
            raise self.errors.pop(0)
        code = atomic_load(&self.code)
        if code != 0:
            atomic_store(&self.code, 0)
            raise self.context.driver.queue_error("synchronize", code)
        return True

    def _serve(self):
        cdef Entries* entries = &self.context.entries
        cdef Visit visit
        cdef uint64_t number
        cdef int code
        cdef int64_t start_ns
        with nogil:
            while True:
                # Waking a thread takes longer than a short kernel, so it stays awake for a moment.
                start_ns = now_ns()
                while sem_trywait(&self.requests) != 0:
                    if (entries.synchronize == 0 or not spin(start_ns)) and sem_wait(&self.requests) == 0:
                        break
                number = atomic_load(&self.requested)
                if number == atomic_load(&self.served):
                    continue  # The last call served this request too.
                if entries.synchronize == 0:
                    with gil:
                        self.call_driver()
                else:
                    code = enter(entries, &visit, False) or (<PlainFunction>entries.synchronize)()
                    if code != 0:
                        atomic_store(&self.code, code)
                atomic_store(&self.served, number)

    cdef void call_driver(self) noexcept:
        try:
            self.context.driver.synchronize()
        except Exception as error:
            self.errors.append(error)
