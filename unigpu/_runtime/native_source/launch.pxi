# Checked and prepared launches. The checks that need thought, and every message, are in
# arguments.py and kernel.py.

ctypedef int (*LaunchFunction)(
    void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**
) noexcept nogil
ctypedef int (*GetCurrentFunction)(void*) noexcept nogil
ctypedef int (*SetCurrentFunction)(uintptr_t) noexcept nogil
ctypedef object (*VectorCall)(PyObject*, PyObject**, size_t, PyObject*)

cdef extern from "Python.h":
    """
    static void unigpu_use_vectorcall(PyTypeObject* type, Py_ssize_t offset) {
      type->tp_vectorcall_offset = offset;
      type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    }
    """
    void unigpu_use_vectorcall(PyTypeObject*, Py_ssize_t)
    Py_ssize_t PyVectorcall_NARGS(size_t)
    PyObject** PySequence_Fast_ITEMS(object)
    void PyObject_GC_UnTrack(void*)

cdef enum:
    STACK_WORDS = 512
    STACK_PARAMETERS = 64

cdef enum Form:
    OTHER, INTEGER, FLOAT, DOUBLE, POINTER, VIEW

cdef dict FORMS = {"integer": INTEGER, "float32": FLOAT, "float64": DOUBLE, "pointer": POINTER, "view": VIEW}

cdef struct Geometry:
    unsigned grid[3]
    unsigned block[3]
    unsigned shared_bytes


cdef class SlotBase:
    """One parameter of a kernel, and its place in the buffer of values."""

    cdef Form form
    cdef Py_ssize_t offset, size, rank
    cdef public long long least, most
    cdef public uint64_t alignment_mask
    cdef public bint writes
    cdef public object accepted_dtype, numpy_type

    def __init__(self, str form, Py_ssize_t size, Py_ssize_t rank):
        self.form, self.size, self.rank = FORMS.get(form, OTHER), size, rank

    cdef inline bint store_number(self, value, char* place) noexcept:
        cdef int overflow = 0
        cdef long long whole
        cdef double real
        if self.form == INTEGER and type(value) is int:
            whole = as_long_long(<PyObject*>value, &overflow)
            if overflow != 0 or not self.least <= whole <= self.most:
                return False
            if self.size == 4:
                (<int32_t*>place)[0] = <int32_t>whole
            elif self.size == 8:
                (<int64_t*>place)[0] = whole
            elif self.size == 2:
                (<int16_t*>place)[0] = <int16_t>whole
            else:
                (<int8_t*>place)[0] = <int8_t>whole
            return True
        if type(value) is float:
            real = PyFloat_AS_DOUBLE(value)
            if self.form == DOUBLE:
                (<double*>place)[0] = real
                return True
            if self.form == FLOAT and fabs(real) <= FLT_MAX:
                (<float*>place)[0] = <float>real
                return True
        return False

    cdef inline bint takes(self, ArrayBase array, DeviceBase device) noexcept:
        return (
            array.dtype is self.accepted_dtype
            and array.device is device
            and (array._contiguous if self.form == POINTER else len(array.shape) == self.rank)
            and (array._address | (array._stride_bits if self.form == VIEW else 0))
            & self.alignment_mask == 0
            and not (array._readonly and self.writes)
        )

    cdef inline int store_array(self, ArrayBase array, char* place) except -1:
        cdef int64_t* words = <int64_t*>place
        cdef Py_ssize_t axis
        words[0] = <int64_t>array._address
        for axis in range(self.rank):
            words[1 + axis] = array.shape[axis]
            words[1 + self.rank + axis] = array.strides[axis]
        return 0


cdef inline bint read_dim3(value, unsigned* out, int64_t* limits) noexcept:
    """Takes positive Python ints that are within the limits."""
    cdef int64_t length
    cdef Py_ssize_t axis
    out[1] = out[2] = 1
    if type(value) is not tuple:
        length = small_int(value)
        out[0] = <unsigned>length
        return 0 < length <= limits[0]
    if not 1 <= len(<tuple>value) <= 3:
        return False
    for axis in range(len(<tuple>value)):
        length = small_int((<tuple>value)[axis])
        if not 0 < length <= limits[axis]:
            return False
        out[axis] = <unsigned>length
    return True


cdef int set_geometry(Geometry* geometry, grid, block, shared_bytes) except -1:
    geometry.grid[0], geometry.grid[1], geometry.grid[2] = grid
    geometry.block[0], geometry.block[1], geometry.block[2] = block
    geometry.shared_bytes = shared_bytes
    return 0


cdef inline tuple room_for_leases(Py_ssize_t count):
    """Cheaper than a list that grows. It is hidden from `gc`, since places may stay empty."""
    cdef tuple leases = PyTuple_New(count)
    PyObject_GC_UnTrack(<void*>leases)
    return leases


cdef inline Py_ssize_t hold(tuple leases, Py_ssize_t count, Lease lease) noexcept:
    Py_INCREF(lease)
    PyTuple_SET_ITEM(leases, count, lease)
    return count + 1


cdef class KernelBase:
    cdef VectorCall vectorcall
    cdef readonly DeviceBase device
    cdef readonly uintptr_t handle
    cdef readonly int64_t _max_threads_per_block
    cdef public int64_t _allowed_shared_bytes
    cdef readonly tuple _slots
    cdef Lease lease
    cdef Py_ssize_t value_bytes
    cdef int64_t max_grid[3]
    cdef int64_t max_block[3]
    cdef uint64_t max_threads_per_axis

    def __cinit__(self):
        self.vectorcall = call_kernel

    def __init__(self, Lease lease not None, function, tuple slots):
        cdef SlotBase slot
        self.device, self.lease, self.handle = lease.resource.device, lease, function.handle
        limits = self.device.properties
        self._max_threads_per_block = min(function.max_threads_per_block, limits.max_threads_per_block)
        self.max_grid[0], self.max_grid[1], self.max_grid[2] = limits.max_grid
        self.max_block[0], self.max_block[1], self.max_block[2] = limits.max_block
        self.max_threads_per_axis = min(limits.max_threads_per_axis, (1 << 64) - 1)
        self._slots = slots
        for slot in slots:
            slot.offset = self.value_bytes
            self.value_bytes += (slot.size + 15) & -16

    def __call__(self, *args, grid, block, shared_bytes=0, stream=None):
        self.launch(PySequence_Fast_ITEMS(args), len(args), grid, block, shared_bytes, stream)

    cdef inline bint read_geometry(self, Geometry* out, grid, block, shared_bytes) noexcept:
        cdef int64_t shared = small_int(shared_bytes)
        cdef int axis
        if not (
            0 <= shared <= self._allowed_shared_bytes
            and read_dim3(grid, out.grid, self.max_grid)
            and read_dim3(block, out.block, self.max_block)
            and <int64_t>out.block[0] * out.block[1] * out.block[2] <= self._max_threads_per_block
        ):
            return False
        for axis in range(3):
            if <uint64_t>out.grid[axis] * out.block[axis] > self.max_threads_per_axis:
                return False
        out.shared_bytes = <unsigned>shared
        return True

    cdef int launch(self, PyObject** args, Py_ssize_t count, grid, block, shared_bytes, stream) except -1:
        cdef uint64_t stack_values[STACK_WORDS]
        cdef void* stack_pointers[STACK_PARAMETERS]
        cdef char* values = <char*>stack_values
        cdef void** pointers = stack_pointers
        cdef char* place
        cdef Geometry geometry
        cdef SlotBase slot
        cdef ArrayBase array
        cdef Py_ssize_t index
        cdef bint wait = False
        cdef StreamBase queue = self.device.resolve(stream)
        cdef Lease keep_open = queue._lease
        cdef tuple leases = room_for_leases(1 + count)
        cdef Py_ssize_t held = hold(leases, 0, self.lease)
        if count != len(self._slots):
            raise self._count_error(count)
        if not self.read_geometry(&geometry, grid, block, shared_bytes):
            grid, block, shared_bytes = self._check_geometry(grid, block, shared_bytes)
            set_geometry(&geometry, grid, block, shared_bytes)
        if count > STACK_PARAMETERS or self.value_bytes > 8 * STACK_WORDS:
            heap = bytearray(self.value_bytes + count * sizeof(void*))
            values = heap
            pointers = <void**>(values + self.value_bytes)

        for index in range(count):
            slot, value = <SlotBase>self._slots[index], <object>args[index]
            pointers[index] = place = values + slot.offset
            if slot.form == POINTER or slot.form == VIEW:
                array = <ArrayBase>value if type(value) is array_type else exchange(value, queue)
                if array is not None and slot.takes(array, self.device):
                    held = hold(leases, held, array.claim())
                    slot.store_array(array, place)
                    continue
            elif slot.store_number(value, place):
                continue
            elif type(value) is slot.numpy_type and slot.store_number(value.item(), place):
                continue
            converted, must_wait = slot.convert(value, queue)
            if must_wait:
                wait = True
            if type(converted) is bytes:
                if len(<bytes>converted) != slot.size:
                    raise SystemError("an argument was converted to the wrong size")
                memcpy(place, <char*><bytes>converted, slot.size)
            else:
                array = converted
                held = hold(leases, held, array.claim())
                slot.store_array(array, place)

        self.submit(&geometry, queue._timeline, pointers, leases, held)
        if wait:
            queue.synchronize()
        return 0

    cdef int submit(self, Geometry* shape, TimelineBase timeline, void** pointers, tuple leases, Py_ssize_t held) except -1:
        cdef DeviceBase device = self.device
        cdef uintptr_t current = device._context
        cdef int code = 0, restored = 0
        if shape.grid[0] == 0 or shape.grid[1] == 0 or shape.grid[2] == 0:
            return 0
        if device._launch_entry == 0:
            try:
                device._driver.launch(
                    self.handle, (shape.grid[0], shape.grid[1], shape.grid[2]),
                    (shape.block[0], shape.block[1], shape.block[2]), shape.shared_bytes,
                    timeline.handle, <uintptr_t>pointers,
                )
            finally:  # A Ctrl-C can arrive after the kernel was queued.
                timeline.commit(leases, held)
            return 0
        with nogil:  # A launch blocks while the driver's queue is full.
            if device._get_current != 0:
                current = 0
                code = (<GetCurrentFunction>device._get_current)(&current)
            if code == 0 and current != device._context:
                code = (<SetCurrentFunction>device._set_current)(device._context)
            if code == 0:
                code = (<LaunchFunction>device._launch_entry)(
                    <void*>self.handle, shape.grid[0], shape.grid[1], shape.grid[2], shape.block[0],
                    shape.block[1], shape.block[2], shape.shared_bytes, <void*>timeline.handle,
                    pointers, NULL,
                )
                if current != device._context:
                    restored = (<SetCurrentFunction>device._set_current)(current)
        if code == 0:
            timeline.commit(leases, held)
        if code != 0 or restored != 0:
            raise device._driver.launch_error(code or restored)
        return 0


cdef object call_kernel(PyObject* kernel, PyObject** args, size_t flagged_count, PyObject* names):
    """Spares a launch the tuple and the dict that `__call__` would be given."""
    cdef Py_ssize_t index, count = PyVectorcall_NARGS(flagged_count)
    cdef tuple keywords = () if names == NULL else <tuple>names
    cdef bint known = True
    grid = block = stream = None
    cdef object shared_bytes = 0
    for index in range(len(keywords)):
        name, value = keywords[index], <object>args[count + index]
        if name is "grid":
            grid = value
        elif name is "block":
            block = value
        elif name is "stream":
            stream = value
        elif name is "shared_bytes":
            shared_bytes = value
        else:
            known = False
    if known and grid is not None and block is not None:
        (<KernelBase>kernel).launch(args, count, grid, block, shared_bytes, stream)
        return None
    options = {keywords[index]: <object>args[count + index] for index in range(len(keywords))}
    return KernelBase.__call__(<object>kernel, *[<object>args[index] for index in range(count)], **options)


def enable_vectorcall(cls):
    """Makes calls of a subclass of `KernelBase` go through `call_kernel`."""
    cdef KernelBase sample = KernelBase.__new__(KernelBase)
    unigpu_use_vectorcall(<PyTypeObject*>cls, <char*>&sample.vectorcall - <char*><PyObject*>sample)


@cython.final
cdef class PreparedLaunch:
    """A launch whose values are fixed, but for the addresses of its arrays. Nothing is checked."""

    cdef KernelBase kernel
    cdef Geometry geometry
    cdef bytearray values
    cdef tuple address_offsets

    def __init__(self, KernelBase kernel not None, values, pointers, grid, block, shared_bytes):
        cdef SlotBase slot
        self.kernel = kernel
        set_geometry(&self.geometry, grid, block, shared_bytes)
        self.values = bytearray(kernel.value_bytes)
        for slot, value in zip(kernel._slots, values, strict=True):
            if len(value) != slot.size:
                raise ValueError(f"a parameter of {slot.size} bytes was given {len(value)}")
            self.values[slot.offset : slot.offset + slot.size] = value
        self.address_offsets = tuple(
            [(<SlotBase>kernel._slots[index]).offset + offset for index, offset in pointers]
        )

    def __call__(self, stream, *arrays):
        cdef uint64_t stack_values[STACK_WORDS]
        cdef void* stack_pointers[STACK_PARAMETERS]
        cdef char* values = <char*>stack_values
        cdef void** pointers = stack_pointers
        cdef KernelBase kernel = self.kernel
        cdef Py_ssize_t index, offset, count = len(kernel._slots)
        cdef uint64_t address
        cdef ArrayBase array
        cdef StreamBase queue = kernel.device.resolve(stream)
        cdef Lease keep_open = queue._lease
        cdef tuple leases = room_for_leases(1 + len(arrays))
        cdef Py_ssize_t held = hold(leases, 0, kernel.lease)
        if len(arrays) != len(self.address_offsets):
            raise TypeError(f"expected {len(self.address_offsets)} arrays, not {len(arrays)}")
        if count > STACK_PARAMETERS or kernel.value_bytes > 8 * STACK_WORDS:
            heap = bytearray(kernel.value_bytes + count * sizeof(void*))
            values = heap
            pointers = <void**>(values + kernel.value_bytes)
        memcpy(values, <char*>self.values, kernel.value_bytes)
        for index in range(count):
            pointers[index] = values + (<SlotBase>kernel._slots[index]).offset
        for index in range(len(arrays)):
            array, offset = <ArrayBase?>arrays[index], self.address_offsets[index]
            held = hold(leases, held, array.claim())
            if array.device is not kernel.device and not kernel.device._reaches(array):
                raise TypeError(f"{kernel.device!r} cannot reach an array of {array.device!r}")
            memcpy(&address, values + offset, 8)
            address += array._address
            memcpy(values + offset, &address, 8)
        kernel.submit(&self.geometry, queue._timeline, pointers, leases, held)
