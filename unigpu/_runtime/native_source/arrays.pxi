# An array's fields, and allocation from the pool's free lists.

cdef object array_type = None
cdef dict plain_dtypes = {}


def set_array_type(cls):
    """Names the subclass of `ArrayBase` that every array is an instance of."""
    global array_type
    array_type = cls


def remember_dtype(spec, dtype):
    """Lets `empty` take `spec` for `dtype` without asking NumPy."""
    plain_dtypes[spec] = (dtype, dtype.itemsize)


cpdef int64_t size_class(int64_t nbytes) noexcept:
    """Rounds up to one of eight steps between two powers of two, each of 256 bytes to 2 MiB."""
    cdef int64_t step = 256
    while step << 4 <= nbytes and step < 2 << 20:
        step <<= 1
    return (nbytes + step - 1) & -step


cdef class ArrayBase:
    cdef readonly DeviceBase device
    cdef readonly str kind
    cdef readonly object dtype
    cdef readonly tuple shape, strides
    cdef readonly int64_t size, nbytes
    cdef readonly bint _readonly, _contiguous
    # The bytes that the elements lie in: from _low up to, but not including, _high.
    cdef readonly uintptr_t _address, _low, _high
    cdef readonly uint64_t _stride_bits
    # A view shares the lease of its root, so that closing the root closes the view.
    cdef readonly ArrayBase _root
    cdef Lease lease
    cdef bint closed
    cdef object layout
    cdef object __weakref__

    cdef int lay_out(self, uintptr_t address, tuple shape, tuple strides, int64_t itemsize) except -1:
        cdef int64_t size = 1, below = 0, above = 0, length, stride
        cdef Py_ssize_t axis
        self._contiguous = True
        for axis in range(len(shape) - 1, -1, -1):
            length, stride = shape[axis], strides[axis]
            if length > 1:
                self._contiguous &= stride == size * itemsize
                self._stride_bits |= <uint64_t>stride
                if stride < 0:
                    below -= stride * (length - 1)
                else:
                    above += stride * (length - 1)
            size *= length
        self.shape, self.strides = shape, strides
        self.size, self.nbytes = size, size * itemsize
        self._address = self._low = self._high = address
        if size == 0:
            self._contiguous = True
        else:
            self._low -= below
            self._high += above + itemsize
        return 0

    cdef inline Lease claim(self):
        cdef Lease lease = self.lease if self._root is None else self._root.lease
        if lease is None or self.closed:
            raise ClosedError("the array was closed, or the array that it is a view of")
        self.device.check_process()
        return lease

    @property
    def _lease(self):
        """Keeps the memory valid while it is held. Raises `ClosedError` or `ForkError`."""
        return self.claim()

    @property
    def _closed(self):
        return self.closed or (self._root is not None and self._root.closed)

    @property
    def ptr(self):
        """The address of the first element."""
        self.claim()
        return self._address

    @property
    def _layout(self):
        if self.layout is None:
            numbers = (
                id(self.device), self.kind, self.shape, self.strides, self._readonly,
                self._address % 128,
            )
            dtype = self.dtype
            # A str keeps its hash. Only NumPy's own scalar types are told apart by their text.
            if dtype.isbuiltin == 1 and dtype.kind != "V":
                self.layout = f"{numbers}{dtype.kind}{dtype.itemsize}"
            else:
                self.layout = (numbers, dtype)
        return self.layout

    def _close(self):
        self.closed = True
        self.lease = None

    def _view(self, shape, strides, int64_t offset_bytes, dtype, bint readonly=False):
        """Another view of the same memory. Nothing is checked but that the array is open."""
        self.claim()
        cdef ArrayBase view = blank_array(self.device, self.kind, dtype)
        view._root = self if self._root is None else self._root
        view._readonly = self._readonly or readonly
        view.lay_out(self._address + offset_bytes, tuple(shape), tuple(strides), dtype.itemsize)
        return view


cdef inline ArrayBase blank_array(DeviceBase device, str kind, dtype):
    cdef ArrayBase array = ArrayBase.__new__(array_type)
    array.device, array.kind, array.dtype = device, kind, dtype
    return array


cpdef tuple contiguous_strides(tuple shape, int64_t itemsize):
    """The strides of a C-ordered array."""
    cdef Py_ssize_t axis
    cdef int64_t stride = itemsize, length
    if len(shape) == 1:
        return (itemsize,)
    cdef list strides = [0] * len(shape)
    for axis in range(len(shape) - 1, -1, -1):
        strides[axis] = stride
        length = shape[axis]
        stride *= max(length, 1)
    return tuple(strides)


cpdef ArrayBase new_array(
    DeviceBase device, str kind, Lease lease, uintptr_t address, tuple shape, tuple strides, dtype,
    bint readonly=False,
):
    """An array over memory that `lease` keeps valid. `strides` of None means C order."""
    cdef int64_t itemsize = dtype.itemsize
    cdef ArrayBase array = blank_array(device, kind, dtype)
    array.lease, array._readonly = lease, readonly
    if strides is None:
        strides = contiguous_strides(shape, itemsize)
    array.lay_out(address, shape, strides, itemsize)
    return array


def extents_overlap(ArrayBase a not None, ArrayBase b not None):
    """Whether the ranges of bytes that two arrays span meet."""
    return a._low < b._high and b._low < a._high and a.size != 0 and b.size != 0


cdef inline int64_t small_int(value) noexcept:
    """A Python int from 0 to 2**31 - 1 as it is, and -1 for anything else."""
    cdef int overflow = 0
    cdef long long number
    if type(value) is not int:
        return -1
    number = as_long_long(<PyObject*>value, &overflow)
    return number if overflow == 0 and 0 <= number < (1LL << 31) else -1


cdef extern from "Python.h":
    long long as_long_long "PyLong_AsLongLongAndOverflow"(PyObject*, int*)


cdef class DeviceBase:
    cdef public StreamBase _default_stream
    cdef readonly list _released
    cdef readonly dict _free_lists
    cdef public int _dlpack_type, _dlpack_id
    cdef public uintptr_t _launch_entry, _get_current, _set_current, _context
    cdef unsigned int _fork_depth

    def __cinit__(self):
        self._released = []
        self._free_lists = {"device": {}, "pinned": {}, "managed": {}}
        self._fork_depth = fork_depth

    @property
    def _inherited(self):
        """Whether it was opened before a fork, in the parent."""
        return self._fork_depth != fork_depth

    cdef inline int check_process(self) except -1:
        if self._fork_depth != fork_depth:
            raise ForkError(
                f"{self!r} was opened before this process was forked, and cannot be used in the "
                'child. Start processes with multiprocessing.get_context("spawn"), or fork before '
                "opening a device."
            )
        return 0

    def _check_process(self):
        self.check_process()

    cdef inline StreamBase resolve(self, stream):
        cdef StreamBase found
        self.check_process()
        if stream is None:
            stream = get_value(task_stream)
            if stream is None or (<StreamBase?>stream)._device is not self:
                return self._default_stream
        if isinstance(stream, StreamBase):
            found = <StreamBase>stream
            if found._device is self and found._lease is not None:
                return found
        raise self._stream_error(stream)

    def _resolve_stream(self, stream):
        """The open stream of this device that a `stream=` argument means."""
        return self.resolve(stream)

    def empty(self, shape, dtype, *, kind="device"):
        """A new C-ordered array whose contents are undefined. `kind` may be "pinned" or "managed".

        Blocks only when memory is short. Raises `OutOfMemoryError` if there is still too little.
        """
        cdef int64_t itemsize, nbytes, length
        cdef list blocks
        cdef Lease lease
        cdef ArrayBase array
        cdef tuple lengths = shape if type(shape) is tuple else (shape,)
        self.check_process()
        try:
            known, itemsize = <tuple>plain_dtypes[dtype]
            free_lists = <dict>self._free_lists[kind]
        except (KeyError, TypeError):
            itemsize = 0
        nbytes = itemsize if len(lengths) <= 8 and type(kind) is str else 0
        for item in lengths:
            length = small_int(item)
            nbytes = nbytes * length if 0 < nbytes < (1LL << 31) else 0
        blocks = free_lists.get(size_class(nbytes)) if nbytes > 0 else None
        if not blocks:
            return self._allocate(shape, dtype, kind)
        lease = new_lease(blocks.pop())
        array = blank_array(self, kind, known)
        array.lease = lease
        array.lay_out(lease.resource.address, lengths, contiguous_strides(lengths, itemsize), itemsize)
        return array

    def _take_pending(self, int64_t nbytes, StreamBase stream not None):
        """A lease on a dropped block of device memory that only `stream` still uses, or None."""
        cdef Resource resource
        cdef Py_ssize_t index
        cdef TimelineBase timeline = stream._timeline
        home = self._free_lists["device"].get(size_class(nbytes))
        cdef list dropped = timeline.dropped
        for index in range(len(dropped) - 1, max(len(dropped) - 17, -1), -1):
            resource = dropped[index]
            if (
                home is not None and resource.home is home and resource.timeline is timeline
                and not resource.earlier and not resource.cleanups
            ):
                del dropped[index]
                timeline.dropped_bytes -= resource.nbytes
                return new_lease(resource)
        return None
