# What the hot paths know of a device, and calls of its driver's C functions by address.

ctypedef int (*LaunchFunction)(
    void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**
) noexcept nogil
ctypedef int (*CopyFunction)(uintptr_t, uintptr_t, size_t, uintptr_t) noexcept nogil
ctypedef int (*HandleFunction)(uintptr_t) noexcept nogil
ctypedef int (*PointerFunction)(void*) noexcept nogil
ctypedef int (*StatusFunction)(uintptr_t, int*) noexcept nogil
ctypedef int (*PlainFunction)() noexcept nogil

# The addresses of backend.LaunchEntryPoints and backend.QueueEntryPoints. Zero for what is missing.
cdef struct Entries:
    uintptr_t launch, get_current, set_current, context
    uintptr_t copy, set_bytes, set_words, stream_done, synchronize
    uintptr_t is_capturing, exchange_capture_mode
    int not_ready, blocked_by_capture

# What a call changed on its thread, to be put back.
cdef struct Visit:
    uintptr_t context
    int capture_mode

cdef enum:
    RELAXED_CAPTURE_MODE = 2
    UNCHANGED = -1

cdef enum CaptureState:
    NOT_CAPTURED, CAPTURED, BLOCKED_BY_CAPTURE


cdef inline int enter(Entries* entries, Visit* visit, bint relax) noexcept nogil:
    """Makes the device current. Unless it succeeds, there is nothing for `leave` to undo.

    While another library captures a graph, a query or a copy on any stream spoils that capture,
    unless the thread's capture mode is relaxed.
    """
    cdef int code = 0
    visit.context, visit.capture_mode = entries.context, UNCHANGED
    if entries.get_current != 0:
        visit.context = 0
        code = (<PointerFunction>entries.get_current)(&visit.context)
    if code == 0 and visit.context != entries.context:
        code = (<HandleFunction>entries.set_current)(entries.context)
    if code == 0 and relax and entries.exchange_capture_mode != 0:
        visit.capture_mode = RELAXED_CAPTURE_MODE
        (<PointerFunction>entries.exchange_capture_mode)(&visit.capture_mode)
    return code


cdef inline int leave(Entries* entries, Visit* visit) noexcept nogil:
    if visit.capture_mode != UNCHANGED:
        (<PointerFunction>entries.exchange_capture_mode)(&visit.capture_mode)
    if visit.context != entries.context:
        return (<HandleFunction>entries.set_current)(visit.context)
    return 0


cdef inline CaptureState ask_capture_state(Entries* entries, uintptr_t stream) noexcept nogil:
    """Any other failure is left for the call that follows to report."""
    cdef int code, status = 0
    if entries.is_capturing == 0:
        return NOT_CAPTURED
    code = (<StatusFunction>entries.is_capturing)(stream, &status)
    if code == 0:
        return CAPTURED if status != 0 else NOT_CAPTURED
    return BLOCKED_BY_CAPTURE if code == entries.blocked_by_capture else NOT_CAPTURED


cdef class OnDevice:
    """Something that belongs to one device."""

    cdef public ContextBase _context

    @property
    def device(self):
        """The device that it belongs to."""
        return self._context.device


cdef class ContextBase:
    """Each layer of the runtime extends this with the little that it needs of a device."""

    # The public Device, which is only ever handed back to the program.
    cdef readonly object device
    cdef readonly object driver
    cdef readonly int index
    cdef public StreamBase default_stream
    cdef readonly list released
    cdef readonly object ended
    cdef readonly dict free_lists
    cdef public object array_type
    # DLPack's type for the device's own memory, or zero if that is the host's.
    cdef public int gpu_dlpack_type
    cdef Entries entries
    cdef unsigned int fork_depth

    def __init__(self, device, driver, int index):
        self.device, self.driver, self.index = device, driver, index
        self.released, self.ended = [], deque()
        self.free_lists = {"device": {}, "pinned": {}, "managed": {}}
        self.fork_depth = fork_depth

    def use_launch_entry_points(self, given):
        self.entries.launch, self.entries.context = given.launch, given.context
        self.entries.get_current, self.entries.set_current = given.get_current, given.set_current

    def use_queue_entry_points(self, given):
        self.entries.copy, self.entries.set_bytes = given.copy, given.set_bytes
        self.entries.set_words = given.set_words
        self.entries.stream_done, self.entries.not_ready = given.stream_done, given.not_ready
        self.entries.synchronize = given.synchronize
        self.entries.is_capturing = given.is_capturing
        self.entries.blocked_by_capture = given.blocked_by_capture
        self.entries.exchange_capture_mode = given.exchange_capture_mode

    @property
    def waits_quickly(self):
        return self.entries.stream_done != 0

    @property
    def synchronizes_natively(self):
        return self.entries.synchronize != 0

    @property
    def inherited(self):
        """Whether it was opened before a fork, in the parent."""
        return self.fork_depth != fork_depth

    cdef inline int require_own_process(self) except -1:
        return 0 if self.fork_depth == fork_depth else self.refuse_child()

    cdef int refuse_child(self) except -1:
        raise ForkError(
            f"{self.device!r} was opened before this process was forked, and cannot be used in the "
            'child. Start processes with multiprocessing.get_context("spawn"), or fork before '
            "opening a device."
        )

    def check_process(self):
        self.require_own_process()

    def make_current(self):
        """For unigpu's own threads. A failure needs no report: each call looks at what is current."""
        cdef Visit visit
        with nogil:
            enter(&self.entries, &visit, False)

    cdef CaptureState capture_state(self, uintptr_t stream) except? BLOCKED_BY_CAPTURE:
        cdef Visit visit
        cdef CaptureState state = NOT_CAPTURED
        if self.entries.is_capturing != 0:
            with nogil:
                if enter(&self.entries, &visit, False) == 0:
                    state = ask_capture_state(&self.entries, stream)
                    leave(&self.entries, &visit)
        if state == BLOCKED_BY_CAPTURE:
            # This also clears HIP's last error, which the capturing library would take for its own.
            self.driver.queue_error("is_capturing", self.entries.blocked_by_capture)
        return state

    def is_captured(self, uintptr_t stream):
        """Whether another library's capture forbids queries and events on the stream."""
        return self.capture_state(stream) != NOT_CAPTURED

    def resolve(self, stream):
        """The stream of this device that a `stream=` argument means, for the length of one call.

        It stays open even if another thread closes the program's stream, since a driver may crash
        on the handle of a destroyed one.
        """
        cdef uintptr_t cupy_stream
        cdef StreamBase found = resolve(self, stream, &cupy_stream)
        return found if found is self.default_stream or found._recording is not None else found.twin()

    def recorder(self):
        """The stream that stands for the graph which this thread is recording, or None."""
        cdef StreamBase stream = innermost_scope(self)
        return stream if stream is not None and stream._recording is not None else None

    def scratch(self, shape, dtype, StreamBase stream not None, kind="device"):
        """As `empty`, for first use on `stream`: it may be memory that the stream still uses."""
        return empty(self, shape, dtype, kind, stream)

    def empty(self, shape, dtype, kind="device"):
        return empty(self, shape, dtype, kind, None)

    # What the subclasses supply

    def stream_error(self, stream):
        """The exception for a `stream=` argument that is no open stream of this device."""
        raise NotImplementedError

    def keep_for_capture(self, stream, leases):
        """Keeps resources for as long as the graph that another library is capturing from `stream`."""
        raise NotImplementedError

    def collect(self, *, slow=False):
        """Releases what is dropped and idle."""
        raise NotImplementedError

    def allocate_array(self, shape, dtype, kind, first_user):
        """`empty`, where no free list has a block ready."""
        raise NotImplementedError

    def reaches(self, array):
        """Whether this device's kernels and copies can use the array's memory."""
        raise NotImplementedError
