# CuPy and PyTorch, where the program has imported them: their current streams, and CuPy's arrays.
#
# No driver call tells whether this thread is inside a capture, so these libraries are asked.

cdef uintptr_t NOT_ASKED = <uintptr_t>-1

cdef dict loaded_modules = sys.modules
cdef Py_ssize_t modules_seen = 0
cdef object cupy_array_type = None, cupy_current_stream = None
cdef object torch_is_initialized = None, torch_current_stream = None
cdef DLPackExchangeAPI* torch_api = NULL
cdef bint torch_has_started = False
ctypedef uintptr_t (*StreamOfDevice)(int) noexcept
# The same as `cupy_current_stream` with no Python, which takes a tenth of a launch.
cdef StreamOfDevice cupy_stream_of = NULL


cdef int find_neighbours() except -1:
    global modules_seen, cupy_array_type, cupy_current_stream
    global cupy_stream_of, torch_is_initialized, torch_current_stream, torch_api
    modules_seen = len(loaded_modules)
    cupy_array_type = getattr(loaded_modules.get("cupy"), "ndarray", None)
    cupy_current_stream = getattr(loaded_modules.get("cupy.cuda"), "get_current_stream", None)
    exported = getattr(loaded_modules.get("cupy_backends.cuda.stream"), "__pyx_capi__", {})
    if PyCapsule_IsValid(exported.get("get_stream_ptr"), "intptr_t (int)"):
        cupy_stream_of = <StreamOfDevice>PyCapsule_GetPointer(exported["get_stream_ptr"], "intptr_t (int)")
    torch_current_stream = getattr(loaded_modules.get("torch._C"), "_cuda_getCurrentRawStream", None)
    torch_is_initialized = getattr(loaded_modules.get("torch.cuda"), "is_initialized", None)
    torch_api = exchange_api(getattr(loaded_modules.get("torch"), "Tensor", None))
    return 0


cdef inline uintptr_t ask_cupy_stream(ContextBase context) noexcept:
    """`NOT_ASKED` if CuPy fails, as one for another vendor or driver does."""
    cdef uintptr_t stream = 0
    if cupy_stream_of != NULL:
        stream = cupy_stream_of(context.index)
    elif cupy_current_stream is not None:
        return ask_cupy_in_python(context.index)
    if stream in (0, NOT_ASKED) and PyErr_Occurred() != NULL:
        PyErr_Clear()
        return NOT_ASKED
    return stream


cdef uintptr_t ask_cupy_in_python(int index) noexcept:
    try:
        return cupy_current_stream(index).ptr
    except Exception:
        return NOT_ASKED


cdef uintptr_t ask_torch_stream(ContextBase context) except? 0:
    global torch_has_started
    cdef void* stream = NULL
    if torch_current_stream is None or torch_is_initialized is None:
        return 0
    if not torch_has_started:  # Asking any sooner would make PyTorch open a GPU.
        torch_has_started = torch_is_initialized()
        if not torch_has_started:
            return 0
    if torch_api == NULL:
        return torch_current_stream(context.index)
    if torch_api.current_work_stream(context.gpu_dlpack_type, context.index, &stream) != 0:
        PyErr_Clear()
    return <uintptr_t>stream


cdef inline bint may_be_capturing(ContextBase context, uintptr_t* cupy_stream) except -1:
    """Whether either library's current stream is another than the default one."""
    if context.entries.is_capturing == 0:
        return False
    if len(loaded_modules) != modules_seen:
        find_neighbours()
    cupy_stream[0] = ask_cupy_stream(context)
    return cupy_stream[0] != 0 or ask_torch_stream(context) != 0


cdef str capturing_neighbour(ContextBase context, uintptr_t* cupy_stream):
    cdef uintptr_t torch_stream
    if not may_be_capturing(context, cupy_stream):
        return None
    if cupy_stream[0] not in (0, NOT_ASKED) and context.capture_state(cupy_stream[0]) == CAPTURED:
        return "CuPy"
    torch_stream = ask_torch_stream(context)
    if torch_stream != 0 and context.capture_state(torch_stream) == CAPTURED:
        return "PyTorch"
    return None


cdef inline Lease lease_cupy_array(value, SlotBase slot, TimelineBase timeline, uintptr_t* cupy_stream, char* place):
    """Stores a C-ordered CuPy array for a pointer, if CuPy's own work is queued on this very stream.

    Either protocol would take longer than the launch. Gives None for one that needs a closer look.
    """
    cdef ContextBase context = timeline.context
    cdef uintptr_t address
    cdef Resource resource
    cdef Lease lease
    if context.gpu_dlpack_type != DEVICE_CUDA or cupy_current_stream is None:
        return None
    if cupy_stream[0] == NOT_ASKED:
        cupy_stream[0] = ask_cupy_stream(context)
    if cupy_stream[0] != timeline.handle or value.dtype is not slot.accepted_dtype:
        return None
    memory = value.data
    address = memory.ptr
    if address & slot.alignment_mask or value._c_contiguous is not True or <int>memory.device_id != context.index:
        return None
    (<uintptr_t*>place)[0] = address
    lease = timeline.take_back(None, value)
    if lease is None:
        resource = Resource.__new__(Resource)
        resource.context, resource.owner = context, value
        resource.address, resource.nbytes = address, value.nbytes
        lease = new_lease(resource)
    return lease
