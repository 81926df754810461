# Commands: all that is ever queued on a stream, already validated.
#
# `submit` is the one way in. It runs a command at once, or records it for a graph.

cdef extern from "Python.h":
    PyObject** PySequence_Fast_ITEMS(object)

cdef enum Action:
    LAUNCH, COPY, SET_BYTES, SET_WORDS, LAUNCH_GRAPH

cdef struct Geometry:
    unsigned grid[3]
    unsigned block[3]
    unsigned shared_bytes

cdef struct Command:
    Action action
    # A kernel, a graph, or the address to write.
    uintptr_t target
    # The address to read, or the value to set.
    uintptr_t source
    # Of bytes, of words, or of a launch's parameters.
    size_t count
    # The rest is for a launch, whose `pointers` point into `values`.
    Geometry geometry
    void** pointers
    char* values
    size_t value_bytes

cdef tuple ENTRY_NAMES = ("launch", "copy", "set_bytes", "set_words")


cdef inline int submit(StreamBase stream, Command* command, PyObject** leases, Py_ssize_t count) except -1:
    """`leases` hold all that the command uses. The caller keeps the stream open."""
    cdef CaptureState state = NOT_CAPTURED
    if stream._recording is None:
        state = run(stream._timeline, command, leases, count, True)
        if state == NOT_CAPTURED:
            return 0
    return record(stream, state, command, leases, count)


cdef int record(
    StreamBase stream, CaptureState state, Command* command, PyObject** leases, Py_ssize_t count
) except -1:
    """Into our own graph, or into that of the library which is capturing the stream."""
    cdef TimelineBase timeline = stream._timeline
    if state == NOT_CAPTURED:
        stream._recording.add(command, as_tuple(leases, count))
    elif state == CAPTURED:
        timeline.context.keep_for_capture(timeline.handle, as_tuple(leases, count))
        run(timeline, command, NULL, 0, False)
    else:
        timeline.context.capture_state(timeline.handle)
        raise UnsupportedError(
            "another library is capturing a graph from a stream that is ordered with the default "
            "stream, and work there would spoil it. Queue on the capturing stream: "
            "`with dev.wrap_stream(their_stream):`"
        )
    return 0


cdef tuple as_tuple(PyObject** items, Py_ssize_t count):
    return tuple([<object>items[index] for index in range(count)])


cdef inline CaptureState run(
    TimelineBase timeline, Command* command, PyObject** leases, Py_ssize_t count, bint for_real
) except? BLOCKED_BY_CAPTURE:
    """Gives the command to the driver. `for_real` is false if it goes into another library's
    capture. Otherwise it takes a ticket, or is left out if the result says that a capture is on."""
    cdef Entries* entries = &timeline.context.entries
    cdef uintptr_t entry = entry_for(entries, command.action)
    cdef CaptureState state = NOT_CAPTURED
    cdef Visit visit
    cdef int code, restored = 0
    if entry == 0:
        return run_in_python(timeline, command, leases, count, for_real)
    with nogil:  # The driver blocks while its queue is full.
        code = enter(entries, &visit, command.action != LAUNCH)
        if code == 0:
            if for_real:
                state = ask_capture_state(entries, timeline.handle)
            if state == NOT_CAPTURED:
                code = call_entry(entry, command, timeline.handle)
            restored = leave(entries, &visit)
    if code == 0 and for_real and state == NOT_CAPTURED:
        timeline.commit(leases, count)
    if code != 0 or restored != 0:
        raise_failure(timeline.context.driver, command.action, code or restored)
    return state


cdef CaptureState run_in_python(
    TimelineBase timeline, Command* command, PyObject** leases, Py_ssize_t count, bint for_real
) except? BLOCKED_BY_CAPTURE:
    cdef CaptureState state = timeline.context.capture_state(timeline.handle) if for_real else NOT_CAPTURED
    if state == NOT_CAPTURED:
        try:
            call_driver(timeline.context.driver, command, timeline.handle)
        finally:  # An exception can arrive after the work was queued.
            if for_real:
                timeline.commit(leases, count)
    return state


cdef int raise_failure(driver, Action action, int code) except -1:
    raise driver.launch_error(code) if action == LAUNCH else driver.queue_error(ENTRY_NAMES[action], code)


cdef inline uintptr_t entry_for(Entries* entries, Action action) noexcept:
    if action == LAUNCH:
        return entries.launch
    if action == COPY:
        return entries.copy
    if action == SET_BYTES:
        return entries.set_bytes
    return entries.set_words if action == SET_WORDS else 0


cdef inline int call_entry(uintptr_t entry, Command* command, uintptr_t stream) noexcept nogil:
    cdef Geometry* shape = &command.geometry
    if command.action != LAUNCH:
        return (<CopyFunction>entry)(command.target, command.source, command.count, stream)
    return (<LaunchFunction>entry)(
        <void*>command.target, shape.grid[0], shape.grid[1], shape.grid[2], shape.block[0],
        shape.block[1], shape.block[2], shape.shared_bytes, <void*>stream, command.pointers, NULL,
    )


cdef tuple launch_shape(Geometry* shape):
    return (
        (shape.grid[0], shape.grid[1], shape.grid[2]),
        (shape.block[0], shape.block[1], shape.block[2]),
        shape.shared_bytes,
    )


cdef int call_driver(driver, Command* command, uintptr_t stream) except -1:
    if command.action == LAUNCH:
        driver.launch(command.target, *launch_shape(&command.geometry), stream, <uintptr_t>command.pointers)
    elif command.action == COPY:
        driver.copy(command.target, command.source, command.count, stream)
    elif command.action == SET_BYTES:
        driver.set_bytes(command.target, command.source, command.count, stream)
    else:
        driver.launch_graph(command.target, stream)
    return 0


cdef int submit_plain(
    StreamBase stream, Action action, uintptr_t target, uintptr_t source, size_t count, tuple leases
) except -1:
    cdef Command command
    cdef Lease keep_open = stream.claim()
    command.action, command.target, command.source, command.count = action, target, source, count
    return submit(stream, &command, leases_in(leases), len(leases))


def queue_copy(StreamBase stream not None, uintptr_t target, uintptr_t source, size_t nbytes, *leases):
    """Copies between ranges that do not overlap, and that `leases` keep valid."""
    submit_plain(stream, COPY, target, source, nbytes, leases)


def queue_set(StreamBase stream not None, uintptr_t target, bytes unit not None, size_t nbytes, *leases):
    """Repeats what `memset_unit` gave."""
    cdef uint32_t word
    if len(unit) == 1:
        submit_plain(stream, SET_BYTES, target, unit[0], nbytes, leases)
    else:
        memcpy(&word, <char*>unit, 4)
        submit_plain(stream, SET_WORDS, target, word, nbytes // 4, leases)


def queue_graph(StreamBase stream not None, uintptr_t graph, tuple leases not None):
    """Launches one of the driver's graphs, on a stream that is not being captured."""
    submit_plain(stream, LAUNCH_GRAPH, graph, 0, 0, leases)


@cython.final
cdef class RecordedCommand:
    """A command with its own copy of its values."""

    cdef Command command
    cdef tuple leases
    cdef bytearray storage


@cython.final
cdef class Recording:
    """Commands in order, and what they keep alive."""

    cdef list commands
    # One lease for each resource, by resource.
    cdef readonly dict leases
    # Where its scatters report a bad index.
    cdef readonly set index_reports
    # The tokens of the graphs that were launched into it. See `turns` in queue/graph.py.
    cdef readonly set turns

    def __cinit__(self):
        self.commands, self.leases, self.index_reports, self.turns = [], {}, set(), set()

    def __len__(self):
        return len(self.commands)

    cpdef keep(self, tuple leases):
        cdef Lease lease
        for lease in leases:
            lease.resource.producer = None  # That stream may be gone by the time of a replay.
            self.leases[lease.resource] = lease

    cdef int add(self, Command* command, tuple leases) except -1:
        cdef RecordedCommand recorded = RecordedCommand.__new__(RecordedCommand)
        cdef Command* own = &recorded.command
        cdef size_t index
        recorded.command, recorded.leases = command[0], leases
        if command.action == LAUNCH:
            recorded.storage = bytearray(command.value_bytes + (command.count + 1) * sizeof(void*))
            own.values = recorded.storage
            own.pointers = <void**>(own.values + command.value_bytes)
            memcpy(own.values, command.values, command.value_bytes)
            for index in range(command.count):
                own.pointers[index] = own.values + (<char*>command.pointers[index] - command.values)
        self.keep(leases)
        self.commands.append(recorded)
        return 0

    def replay(self, StreamBase stream not None, tuple also_used):
        """Submits each command again, and then stamps `also_used`, unless that is None."""
        cdef RecordedCommand each
        cdef Lease keep_open = stream.claim()
        try:
            for each in self.commands:
                submit(stream, &each.command, PySequence_Fast_ITEMS(each.leases), len(each.leases))
        finally:
            if also_used is not None:
                stream._timeline.commit(leases_in(also_used), len(also_used))

    def add_to(self, driver, uintptr_t graph):
        """Appends each command to one of the driver's graphs."""
        cdef RecordedCommand each
        cdef Command* command
        for each in self.commands:
            command = &each.command
            if command.action == LAUNCH:
                driver.add_launch(graph, command.target, *launch_shape(&command.geometry), <uintptr_t>command.pointers)
            elif command.action == COPY:
                driver.add_copy(graph, command.target, command.source, command.count)
            else:
                width = 1 if command.action == SET_BYTES else 4
                driver.add_fill(graph, command.target, command.source, width, command.count)
