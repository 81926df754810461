# DLPack's structs (version 1). The rules for streams and devices are in the package interop.

cdef struct DLTensor:
    void* data
    int32_t device_type
    int32_t device_id
    int32_t ndim
    uint8_t code
    uint8_t bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides
    uint64_t byte_offset

cdef struct DLManagedTensor:
    DLTensor tensor
    void* context
    void (*deleter)(DLManagedTensor*) noexcept nogil

cdef struct DLManagedTensorVersioned:
    uint32_t major
    uint32_t minor
    void* context
    void (*deleter)(DLManagedTensorVersioned*) noexcept nogil
    uint64_t flags
    DLTensor tensor

cdef struct DLPackExchangeAPI:
    uint32_t major
    uint32_t minor
    void* previous
    void* allocator
    int (*managed_from_object)(PyObject*, DLManagedTensorVersioned**) noexcept
    void* managed_to_object
    void* tensor_from_object
    int (*current_work_stream)(int32_t, int32_t, void**) noexcept

cdef enum:
    FLAG_READ_ONLY = 1
    FLAG_COPIED = 2
    CODE_COMPLEX = 5
    DEVICE_CUDA = 2
    NO_ORDERING = -1
    CUDA_LEGACY_STREAM = 1
    MAX_RANK = 64

cdef extern from "Python.h" nogil:
    bint Py_IsInitialized()

cdef dict dlpack_dtypes = {}
cdef dict exchange_apis = {}


def remember_dlpack_dtype(int code, int bits, dtype):
    """Lets `exchange` take tensors of this type."""
    dlpack_dtypes[code << 8 | bits] = dtype


@cython.final
cdef class Tensor:
    """A tensor taken from its producer, to which it goes back when this is dropped."""

    cdef DLManagedTensor* legacy
    cdef DLManagedTensorVersioned* versioned
    cdef DLTensor* tensor

    def __init__(self, capsule):
        cdef DLManagedTensorVersioned* versioned
        if PyCapsule_IsValid(capsule, "dltensor_versioned"):
            versioned = <DLManagedTensorVersioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
            if versioned.major != 1:
                raise BufferError(f"DLPack version {versioned.major} is not supported, only 1")
            PyCapsule_SetName(capsule, "used_dltensor_versioned")
            self.versioned, self.tensor = versioned, &versioned.tensor
        elif PyCapsule_IsValid(capsule, "dltensor"):
            self.legacy = <DLManagedTensor*>PyCapsule_GetPointer(capsule, "dltensor")
            self.tensor = &self.legacy.tensor
            PyCapsule_SetName(capsule, "used_dltensor")
        else:
            raise TypeError(f"__dlpack__ must return an unused DLPack capsule, not {capsule!r}")
        if not 0 <= self.tensor.ndim <= MAX_RANK:
            raise BufferError(f"the DLPack tensor has {self.tensor.ndim} dimensions")

    def __dealloc__(self):
        if self.versioned != NULL and self.versioned.deleter != NULL:
            self.versioned.deleter(self.versioned)
        if self.legacy != NULL and self.legacy.deleter != NULL:
            self.legacy.deleter(self.legacy)

    @property
    def element(self):
        """DLPack's type code, bits and lanes."""
        return self.tensor.code, self.tensor.bits, self.tensor.lanes

    @property
    def address(self):
        return <uintptr_t>self.tensor.data + self.tensor.byte_offset

    cpdef ArrayBase to_array(self, ContextBase context, str kind, dtype):
        cdef DLTensor* tensor = self.tensor
        cdef int axis
        cdef int64_t itemsize = tensor.bits // 8
        cdef uintptr_t address = <uintptr_t>tensor.data + tensor.byte_offset
        cdef Resource resource = Resource.__new__(Resource)
        resource.context, resource.owner = context, self
        shape = tuple([tensor.shape[axis] for axis in range(tensor.ndim)])
        strides = None
        if tensor.strides != NULL:
            strides = tuple([tensor.strides[axis] * itemsize for axis in range(tensor.ndim)])
        readonly = self.versioned != NULL and self.versioned.flags & FLAG_READ_ONLY != 0
        cdef ArrayBase array = new_array(
            context, kind, new_lease(resource), address, shape, strides, dtype, readonly
        )
        resource.address, resource.nbytes = array._low, array._high - array._low
        return array


cdef DLPackExchangeAPI* exchange_api(cls) except? NULL:
    cdef DLPackExchangeAPI* api = NULL
    address = exchange_apis.get(cls)
    if address is not None:
        return <DLPackExchangeAPI*><uintptr_t>address
    capsule = getattr(cls, "__dlpack_c_exchange_api__", None)
    if not PyCapsule_IsValid(capsule, "dlpack_exchange_api"):
        return NULL
    api = <DLPackExchangeAPI*>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
    while api != NULL and api.major != 1:
        api = <DLPackExchangeAPI*>api.previous
    exchange_apis[cls] = <uintptr_t>api
    return api


cdef object plain_dtype(DLTensor* tensor, ContextBase context):
    """The dtype, if the tensor is in the device's own memory and needs no closer look."""
    if tensor.device_type != context.gpu_dlpack_type or tensor.device_id != context.index:
        return None
    if tensor.lanes != 1 or tensor.code == CODE_COMPLEX:
        return None
    return dlpack_dtypes.get(tensor.code << 8 | tensor.bits)


cdef ArrayBase exchange_unordered(obj, StreamBase stream):
    """Wraps a C-ordered array, such as CuPy's, whose own work is queued on this very stream.

    It takes both protocols: `__cuda_array_interface__` names that stream, and DLPack the device.
    """
    cdef Tensor taken
    cls = type(obj)
    if not (hasattr(cls, "__cuda_array_interface__") and hasattr(cls, "__dlpack__")):
        return None
    try:
        interface = obj.__cuda_array_interface__
        if (
            interface.get("stream") != (stream._timeline.handle or CUDA_LEGACY_STREAM)
            or interface.get("strides") is not None or interface.get("mask") is not None
            or interface["data"][1] or interface["typestr"][0] == ">"
        ):
            return None
        taken = Tensor(obj.__dlpack__(stream=NO_ORDERING, max_version=(1, 0)))
    except Exception:
        return None
    dtype = plain_dtype(taken.tensor, stream._context)
    return None if dtype is None else taken.to_array(stream._context, "device", dtype)


cpdef ArrayBase exchange(obj, StreamBase stream):
    """Wraps a tensor for one operation on `stream`, through its type's C exchange API if it has one.

    Gives None where there is no quick way, or for any tensor that needs a closer look.
    """
    cdef ContextBase context = stream._context
    cdef DLPackExchangeAPI* api = exchange_api(type(obj))
    cdef DLManagedTensorVersioned* managed = NULL
    cdef void* producer = NULL
    if context.gpu_dlpack_type == 0:
        return None
    if api == NULL:
        if len(loaded_modules) != modules_seen:
            find_neighbours()  # So that the next launch knows CuPy's arrays.
        return exchange_unordered(obj, stream) if context.gpu_dlpack_type == DEVICE_CUDA else None
    cdef Tensor taken = Tensor.__new__(Tensor)
    if api.managed_from_object(<PyObject*>obj, &managed) != 0:
        PyErr_Clear()
        return None
    taken.versioned, taken.tensor = managed, &managed.tensor
    cdef DLTensor* tensor = taken.tensor
    dtype = plain_dtype(tensor, context)
    if dtype is None:
        return None
    cdef ArrayBase array = taken.to_array(context, "device", dtype)
    # PyTorch negates lazily only in the imaginary part of a conjugate, whose elements have gaps.
    if (array.size == 1 or not array._contiguous) and hasattr(obj, "is_neg") and obj.is_neg():
        return None
    if api.current_work_stream(tensor.device_type, tensor.device_id, &producer) != 0:
        PyErr_Clear()
        return None
    if <uintptr_t>producer != stream._timeline.handle:
        stream._timeline.follow(<uintptr_t>producer)
        if stream is context.default_stream:
            array.lease.resource.producer = <uintptr_t>producer
    return array


cdef void release_context(void* context) noexcept nogil:
    if Py_IsInitialized():
        with gil:
            Py_XDECREF(<PyObject*>context)


cdef void delete_legacy(DLManagedTensor* managed) noexcept nogil:
    release_context(managed.context)
    free(managed)


cdef void delete_versioned(DLManagedTensorVersioned* managed) noexcept nogil:
    release_context(managed.context)
    free(managed)


cdef void destroy_capsule(capsule) noexcept:
    # A consumer renames the capsule that it takes, and then calls the deleter itself.
    if PyCapsule_IsValid(capsule, "dltensor"):
        delete_legacy(<DLManagedTensor*>PyCapsule_GetPointer(capsule, "dltensor"))
    elif PyCapsule_IsValid(capsule, "dltensor_versioned"):
        delete_versioned(<DLManagedTensorVersioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned"))


def make_capsule(ArrayBase array not None, tuple place, int code, bint versioned, bint copied):
    """A capsule that keeps the array's memory alive. Its strides are multiples of its item size."""
    cdef Lease lease = array.claim()
    cdef int axis, ndim = len(array.shape), itemsize = array.dtype.itemsize
    cdef int32_t device_type = place[0], device_id = place[1]
    cdef size_t header = sizeof(DLManagedTensorVersioned) if versioned else sizeof(DLManagedTensor)
    cdef char* memory = <char*>calloc(1, header + 2 * ndim * sizeof(int64_t))
    cdef DLManagedTensor* old = <DLManagedTensor*>memory
    cdef DLManagedTensorVersioned* current = <DLManagedTensorVersioned*>memory
    cdef DLTensor* tensor
    if memory == NULL:
        raise MemoryError
    if versioned:
        current.major, current.context, current.deleter = 1, <void*>lease, delete_versioned
        current.flags = (FLAG_READ_ONLY if array._readonly else 0) | (FLAG_COPIED if copied else 0)
        tensor = &current.tensor
    else:
        old.context, old.deleter = <void*>lease, delete_legacy
        tensor = &old.tensor
    tensor.data = <void*>array._address
    tensor.device_type, tensor.device_id = device_type, device_id
    tensor.ndim, tensor.code, tensor.bits, tensor.lanes = ndim, code, 8 * itemsize, 1
    tensor.shape = <int64_t*>(memory + header)
    tensor.strides = tensor.shape + ndim
    for axis in range(ndim):
        tensor.shape[axis] = array.shape[axis]
        tensor.strides[axis] = <int64_t>array.strides[axis] // itemsize
    Py_INCREF(lease)
    if versioned:
        return PyCapsule_New(memory, "dltensor_versioned", destroy_capsule)
    return PyCapsule_New(memory, "dltensor", destroy_capsule)
