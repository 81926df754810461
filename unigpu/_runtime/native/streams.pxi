# Which stream a `stream=` argument means: `with stream:`, captures and tasks.

# The open blocks, innermost last. None if there are none.
cdef object scopes = ContextVar("unigpu_scopes", default=None)
cdef bint any_scope_was_opened = False


@cython.final
cdef class Scope:
    """One `with` block. asyncio copies the list of them into new tasks and threads, so a block
    that ends is marked here, where all the copies see it."""

    # None once the block has ended.
    cdef StreamBase stream
    # Zero if it counts on any thread.
    cdef long thread


cdef class StreamBase(OnDevice):
    cdef public TimelineBase _timeline
    # None once it is closed. Each operation holds it, so that the handle outlives the operation.
    cdef public Lease _lease
    # Set on the stream that stands for a graph while that is recorded.
    cdef public Recording _recording

    cdef inline Lease claim(self):
        cdef Lease lease = self._lease
        self._context.require_own_process()
        if lease is None:
            raise ClosedError("the stream was closed")
        return lease

    cdef StreamBase twin(self):
        """The same stream, with a claim of its own."""
        cdef Lease lease = self.claim()  # First, since making an object can let other threads run.
        cdef StreamBase other = StreamBase.__new__(type(self))
        other._context, other._timeline, other._lease = self._context, self._timeline, lease
        return other

    def _claim(self):
        """The handle stays valid while the result is held, even if another thread closes it."""
        return self.claim()

    cpdef bint _is_recorded(self) except -1:
        """Whether work goes into a graph, ours or another library's, in place of running."""
        return self._recording is not None or self._context.capture_state(self._timeline.handle) == CAPTURED

    def __enter__(self):
        """Makes this the stream that `stream=None` means on its device, for this thread."""
        cdef uintptr_t cupy_stream
        resolve(self._context, self, &cupy_stream)
        push_scope(self, PyThread_get_thread_ident())
        return self

    def __exit__(self, *exception):
        """Neither waits for the stream nor closes it."""
        pop_scope(self)


def use_in_this_context(StreamBase stream not None):
    """As a block that never ends, and that each copy of the `contextvars` context inherits."""
    push_scope(stream, 0)


cdef int push_scope(StreamBase stream, long thread) except -1:
    global any_scope_was_opened
    cdef Scope scope = Scope.__new__(Scope)
    scope.stream, scope.thread = stream, thread
    any_scope_was_opened = True
    scopes.set((get_value(scopes) or ()) + (scope,))
    return 0


cdef int pop_scope(StreamBase stream) except -1:
    """Generators can leave their blocks in any order, so it need not be the innermost."""
    cdef tuple blocks = get_value(scopes) or ()
    cdef Scope scope
    for scope in reversed(blocks):
        if scope.stream is stream and scope.thread != 0:
            scope.stream = None
            break
    scopes.set(tuple([scope for scope in blocks if scope.stream is not None]) or None)
    return 0


cdef inline StreamBase innermost_scope(ContextBase context):
    return search_scopes(context) if any_scope_was_opened else None


cdef StreamBase search_scopes(ContextBase context):
    cdef tuple blocks = get_value(scopes)
    cdef Scope scope
    if blocks is not None:
        for scope in reversed(blocks):
            if (
                scope.stream is not None and scope.stream._context is context
                and scope.thread in (0, PyThread_get_thread_ident())
                # A capture that ended in another context is still listed in this one.
                and (scope.stream._recording is None or scope.stream._lease is not None)
            ):
                return scope.stream
    return None


cdef inline StreamBase resolve(ContextBase context, stream, uintptr_t* cupy_stream):
    """`cupy_stream` receives CuPy's current stream, if that had to be asked for."""
    cupy_stream[0] = NOT_ASKED
    context.require_own_process()
    if stream is None and not any_scope_was_opened and not may_be_capturing(context, cupy_stream):
        return context.default_stream
    return resolve_with_care(context, stream, cupy_stream)


cdef StreamBase resolve_with_care(ContextBase context, stream, uintptr_t* cupy_stream):
    cdef StreamBase found, scope = innermost_scope(context)
    if stream is None:
        if scope is None:
            library = capturing_neighbour(context, cupy_stream)
            if library is None:
                return context.default_stream
            raise UnsupportedError(
                f"{library} is capturing a graph from its current stream, and work on the default "
                "stream would be missing from it. Queue on the capturing stream: "
                "`with dev.wrap_stream(their_stream):`"
            )
        stream = scope
    if isinstance(stream, StreamBase):
        found = <StreamBase>stream
        if found._context is context and found._lease is not None:
            if scope is not None and scope._recording is not None and found is not scope:
                raise UnsupportedError(
                    "inside dev.capture() no stream can be named: leave stream=None, and give the "
                    "stream to graph.launch"
                )
            return found
    raise context.stream_error(stream)


@cython.final
cdef class Capture:
    """The block in which a stream records. As it ends, `finish` gets the recording, or None."""

    cdef StreamBase recorder
    cdef object result, finish

    def __init__(self, StreamBase recorder not None, result, finish):
        self.recorder, self.result, self.finish = recorder, result, finish

    def __enter__(self):
        result, self.result = self.result, None
        if result is None:
            raise RuntimeError("a capture can be entered only once: call dev.capture() again")
        push_scope(self.recorder, PyThread_get_thread_ident())
        return result

    def __exit__(self, kind, *details):
        recorder, finish = self.recorder, self.finish
        self.recorder = self.finish = None
        if recorder is not None:
            pop_scope(recorder)
            recorder._lease = None
            recording, recorder._recording = recorder._recording, Recording()
            finish(recording if kind is None else None)
