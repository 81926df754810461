# Checked and prepared launches. The checks that need thought, and every message, are in
# code/arguments.py and code/kernel.py.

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

cdef enum:
    STACK_WORDS = 512
    STACK_PARAMETERS = 64

cdef enum Form:
    OTHER, INTEGER, FLOAT, DOUBLE, POINTER, VIEW

cdef object ZERO = 0
cdef dict FORMS = {"integer": INTEGER, "float32": FLOAT, "float64": DOUBLE, "pointer": POINTER, "view": VIEW}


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

    cdef inline bint takes(self, ArrayBase array, ContextBase context) noexcept:
        return (
            array.dtype is self.accepted_dtype
            and array._context is context
            and (array._contiguous if self.form == POINTER else PyTuple_GET_SIZE(array.shape) == self.rank)
            and (array._address | (array._stride_bits if self.form == VIEW else 0))
            & self.alignment_mask == 0
            and not (array._readonly and self.writes)
        )

    cdef inline bint store_usual(self, value, ContextBase context, Draft* draft, char* place) noexcept:
        """A Python number, or one of the device's own arrays like the last one for this pointer."""
        cdef PyObject* lease
        if self.form != POINTER:
            return self.store_number(value, place)
        if type(value) is not context.array_type or not self.takes(<ArrayBase>value, context):
            return False
        lease = (<ArrayBase>value).lease_or_none()
        if lease == <PyObject*>None:
            return False
        hold(draft, <Lease>lease)
        (<uintptr_t*>place)[0] = (<ArrayBase>value)._address
        return True

    cdef inline int store_array(self, ArrayBase array, char* place) except -1:
        cdef int64_t* words = <int64_t*>place
        cdef Py_ssize_t axis
        words[0] = <int64_t>array._address
        for axis in range(self.rank):
            words[1 + axis] = array.shape[axis]
            words[1 + self.rank + axis] = array.strides[axis]
        return 0

    # What the subclass supplies

    def convert(self, value, stream):
        """The argument's bytes or its array, and whether the launch must wait for the kernel."""
        raise NotImplementedError


cdef inline bint read_dim3(value, unsigned* out, int64_t* limits) noexcept:
    """Takes positive Python ints that are within the limits."""
    cdef int64_t length
    out[1] = out[2] = 1
    if type(value) is tuple:
        return read_lengths(value, out, limits)
    length = small_int(value)
    out[0] = <unsigned>length
    return 0 < length <= limits[0]


cdef bint read_lengths(value, unsigned* out, int64_t* limits) noexcept:
    cdef int64_t length
    cdef Py_ssize_t axis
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


# A launch in the making. It lies on the stack, unless it is too large, and owns its leases.
cdef struct Draft:
    Command command
    PyObject** leases
    Py_ssize_t held
    void* heap
    PyObject* stack_leases[STACK_PARAMETERS + 1]
    void* stack_pointers[STACK_PARAMETERS]
    uint64_t stack_values[STACK_WORDS]


cdef inline int begin_draft(Draft* draft, KernelBase kernel, Py_ssize_t most_arrays) except -1:
    """Unless this raises, `end_draft` must follow."""
    cdef Command* command = &draft.command
    cdef Py_ssize_t count = PyTuple_GET_SIZE(kernel._slots)
    command.action, command.target = LAUNCH, kernel.handle
    command.count, command.value_bytes = count, kernel.value_bytes
    command.values, command.pointers = <char*>draft.stack_values, draft.stack_pointers
    draft.leases, draft.held, draft.heap = draft.stack_leases, 0, NULL
    if max(count, most_arrays) > STACK_PARAMETERS or kernel.value_bytes > 8 * STACK_WORDS:
        draft.heap = PyMem_Malloc(kernel.value_bytes + (count + most_arrays + 1) * sizeof(void*))
        if draft.heap == NULL:
            raise MemoryError
        command.values = <char*>draft.heap
        command.pointers = <void**>(command.values + kernel.value_bytes)
        draft.leases = <PyObject**>(command.pointers + count)
    hold(draft, kernel.lease)
    return 0


cdef inline void hold(Draft* draft, Lease lease) noexcept:
    Py_INCREF(lease)
    draft.leases[draft.held] = <PyObject*>lease
    draft.held += 1


cdef inline int submit_draft(Draft* draft, StreamBase stream) except -1:
    cdef unsigned* grid = draft.command.geometry.grid
    if grid[0] == 0 or grid[1] == 0 or grid[2] == 0:
        return 0
    return submit(stream, &draft.command, draft.leases, draft.held)


cdef inline void end_draft(Draft* draft) noexcept:
    cdef Py_ssize_t index
    for index in range(draft.held):
        Py_XDECREF(draft.leases[index])
    if draft.heap != NULL:
        PyMem_Free(draft.heap)


cdef bint store_unusual(
    SlotBase slot, value, StreamBase queue, uintptr_t* cupy_stream, Draft* draft, char* place
) except -1:
    """Says whether the launch must wait for the kernel."""
    cdef ContextBase context = queue._context
    cdef ArrayBase array = None
    cdef Lease lease
    is_on_host = False
    if type(value) is slot.numpy_type and slot.store_number(value.item(), place):
        return False
    if type(value) is cupy_array_type and slot.form == POINTER:
        lease = lease_cupy_array(value, slot, queue._timeline, cupy_stream, place)
        if lease is not None:
            hold(draft, lease)
            return False
    if slot.form == POINTER or slot.form == VIEW:
        array = <ArrayBase>value if type(value) is context.array_type else exchange(value, queue)
    if array is None or not slot.takes(array, context):
        converted, is_on_host = slot.convert(value, queue)
        if type(converted) is bytes:
            if len(<bytes>converted) != slot.size:
                raise SystemError("an argument was converted to the wrong size")
            memcpy(place, <char*><bytes>converted, slot.size)
            return False
        array = converted
    hold(draft, array.claim())
    slot.store_array(array, place)
    return is_on_host


cdef class KernelBase(OnDevice):
    cdef VectorCall vectorcall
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
        self._context, self.lease, self.handle = lease.resource.context, lease, function.handle
        limits = self._context.driver.info.properties
        self._max_threads_per_block = min(function.max_threads_per_block, limits.max_threads_per_block)
        self.max_grid[0], self.max_grid[1], self.max_grid[2] = limits.max_grid
        self.max_block[0], self.max_block[1], self.max_block[2] = limits.max_block
        self.max_threads_per_axis = min(limits.max_threads_per_axis, (1 << 64) - 1)
        self._slots = slots
        for slot in slots:
            slot.offset = self.value_bytes
            self.value_bytes += (slot.size + 15) & -16

    def __call__(self, *args, grid=None, block=None, shared_bytes=0, stream=None, **unknown):
        if grid is None or block is None or unknown:
            raise self._call_error(args, unknown)
        self.launch(PySequence_Fast_ITEMS(args), len(args), grid, block, shared_bytes, stream)

    cdef inline bint read_geometry(self, Geometry* out, grid, block, shared_bytes) noexcept:
        cdef int64_t shared = small_int(shared_bytes)
        cdef int axis
        if not (
            0 <= shared <= self._allowed_shared_bytes
            and read_dim3(grid, out.grid, self.max_grid)
            and out.grid[1] and out.grid[2]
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
        cdef Draft draft
        cdef uintptr_t cupy_stream
        cdef StreamBase queue = resolve(self._context, stream, &cupy_stream)
        cdef Lease keep_open = queue._lease
        cdef bint must_wait = False
        cdef Py_ssize_t index
        cdef PyObject* slot
        cdef char* place
        if count != PyTuple_GET_SIZE(self._slots) or not self.read_geometry(&draft.command.geometry, grid, block, shared_bytes):
            self.check_call(&draft.command.geometry, count, grid, block, shared_bytes)
        begin_draft(&draft, self, count)
        try:
            for index in range(count):
                slot = PyTuple_GET_ITEM(self._slots, index)
                draft.command.pointers[index] = place = draft.command.values + (<SlotBase>slot).offset
                if not (<SlotBase>slot).store_usual(<object>args[index], self._context, &draft, place):
                    must_wait |= store_unusual(<SlotBase>slot, <object>args[index], queue, &cupy_stream, &draft, place)
            submit_draft(&draft, queue)
            if must_wait:
                queue._timeline.wait_for_all()
        finally:
            end_draft(&draft)
        return 0

    cdef int check_call(self, Geometry* out, Py_ssize_t count, grid, block, shared_bytes) except -1:
        if count != len(self._slots):
            raise self._count_error(count)
        grid, block, shared_bytes = self._check_geometry(grid, block, shared_bytes)
        return set_geometry(out, grid, block, shared_bytes)

    # What the subclass supplies

    def _call_error(self, args, unknown):
        """The exception for a call that lacks `grid` or `block`, or has the keywords `unknown`."""
        raise NotImplementedError

    def _count_error(self, count):
        """The exception for the wrong number of arguments."""
        raise NotImplementedError

    def _check_geometry(self, grid, block, shared_bytes):
        """Two triples and an int that are within the limits, or else an exception."""
        raise NotImplementedError


cdef object call_kernel(PyObject* kernel, PyObject** args, size_t flagged_count, PyObject* names):
    """Spares a launch the tuple and the dict that `__call__` would be given."""
    cdef Py_ssize_t index, count = PyVectorcall_NARGS(flagged_count)
    cdef PyObject* name
    cdef PyObject* grid = NULL
    cdef PyObject* block = NULL
    cdef PyObject* stream = <PyObject*>None
    cdef PyObject* shared_bytes = <PyObject*>ZERO
    for index in range(0 if names == NULL else PyTuple_GET_SIZE(<object>names)):
        name = PyTuple_GET_ITEM(<object>names, index)
        if <object>name is "grid":
            grid = args[count + index]
        elif <object>name is "block":
            block = args[count + index]
        elif <object>name is "stream":
            stream = args[count + index]
        elif <object>name is "shared_bytes":
            shared_bytes = args[count + index]
        else:
            return call_with_dict(kernel, args, count, names)
    if grid == NULL or block == NULL:
        return call_with_dict(kernel, args, count, names)
    (<KernelBase>kernel).launch(args, count, <object>grid, <object>block, <object>shared_bytes, <object>stream)


cdef object call_with_dict(PyObject* kernel, PyObject** args, Py_ssize_t count, PyObject* names):
    cdef tuple keywords = () if names == NULL else <tuple>names
    options = dict(zip(keywords, as_tuple(args + count, len(keywords))))
    return KernelBase.__call__(<object>kernel, *as_tuple(args, count), **options)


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
        cdef Draft draft
        cdef KernelBase kernel = self.kernel
        cdef ContextBase context = kernel._context
        cdef Py_ssize_t index
        cdef uint64_t address
        cdef char* place
        cdef ArrayBase array
        cdef uintptr_t cupy_stream
        cdef StreamBase queue = resolve(context, stream, &cupy_stream)
        cdef Lease keep_open = queue._lease
        if len(arrays) != len(self.address_offsets):
            raise TypeError(f"expected {len(self.address_offsets)} arrays, not {len(arrays)}")
        draft.command.geometry = self.geometry
        begin_draft(&draft, kernel, len(arrays))
        try:
            memcpy(draft.command.values, <char*>self.values, kernel.value_bytes)
            for index in range(len(kernel._slots)):
                draft.command.pointers[index] = draft.command.values + (<SlotBase>kernel._slots[index]).offset
            for index in range(len(arrays)):
                array = <ArrayBase?>arrays[index]
                hold(&draft, array.claim())
                if array._context is not context and not context.reaches(array):
                    raise TypeError(f"{context.device!r} cannot reach an array of {array.device!r}")
                place = draft.command.values + <Py_ssize_t>self.address_offsets[index]
                memcpy(&address, place, 8)
                address += array._address
                memcpy(place, &address, 8)
            submit_draft(&draft, queue)
        finally:
            end_draft(&draft)
