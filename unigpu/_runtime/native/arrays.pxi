# An array's fields, its commonest views, and allocation from the pool's free lists.

cdef dict plain_dtypes = {}


def remember_dtype(spec, dtype):
    """Lets `empty` take `spec` for `dtype` without asking NumPy."""
    plain_dtypes[spec] = (dtype, dtype.itemsize)


cdef class ArrayBase(OnDevice):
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

    cdef inline PyObject* lease_or_none(self) noexcept:
        if self.closed:
            return <PyObject*>None
        return <PyObject*>self.lease if self._root is None else <PyObject*>self._root.lease

    cdef inline Lease claim(self):
        cdef Lease lease = <Lease>self.lease_or_none()
        if lease is None:
            raise ClosedError("the array was closed, or the array that it is a view of")
        self._context.require_own_process()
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
    def _is_on_device(self):
        """Whether every atomic instruction is sure to work on its memory.

        Its kind does not tell: device memory from another process may be a peer's, and another
        library's may be of a sort that AMD's float atomics leave unchanged.
        """
        return self.kind == "device" and type(self.claim().resource.owner) is Segment

    @property
    def _layout(self):
        """A key that is equal for arrays which differ in nothing but their aligned address."""
        cdef int64_t words[4 + 2 * MAX_RANK]
        cdef Py_ssize_t axis, rank = len(self.shape)
        cdef bint is_plain
        if self.layout is None:
            is_plain = self.dtype.isbuiltin == 1
            words[0], words[1] = <int64_t><PyObject*>self._context, ord(self.kind[0])
            words[2] = self.dtype.num
            words[3] = self._address % 128 * 4 + self._is_on_device * 2 + self._readonly
            if rank > MAX_RANK:
                raise ValueError(f"an array with {rank} dimensions has too many")
            for axis in range(rank):
                words[4 + 2 * axis], words[5 + 2 * axis] = self.shape[axis], self.strides[axis]
            packed = (<char*>words)[: 8 * (4 + 2 * rank)]  # Unlike a tuple, it keeps its hash.
            self.layout = packed if is_plain else (packed, self.dtype)
        return self.layout

    def _close(self):
        self.closed = True
        self.lease = None

    cpdef ArrayBase _view(self, shape, strides, int64_t offset_bytes, dtype, bint readonly=False):
        """Another view of the same memory. Nothing is checked but that the array is open."""
        self.claim()
        cdef ArrayBase view = blank_array(self._context, self.kind, dtype)
        view._root = self if self._root is None else self._root
        view._readonly = self._readonly or readonly
        view.lay_out(self._address + offset_bytes, tuple(shape), tuple(strides), dtype.itemsize)
        return view

    def _sliced(self, key):
        """A view by plain ints within bounds, and slices that choose something. Else None."""
        cdef tuple items = key if type(key) is tuple else (key,)
        cdef Py_ssize_t axis, start, stop, step, chosen
        cdef int64_t length, stride, position, offset = 0
        cdef list shape = [], strides = []
        if len(items) > len(self.shape):
            return None
        for axis in range(len(items)):
            item, length, stride = items[axis], self.shape[axis], self.strides[axis]
            if type(item) is slice:
                PySlice_Unpack(item, &start, &stop, &step)
                chosen = PySlice_AdjustIndices(length, &start, &stop, step)
                if chosen == 0 or not -length <= step <= length:
                    return None
                shape.append(chosen)
                strides.append(stride * step)
                offset += stride * start
            else:
                position = small_int(item)
                if not 0 <= position < length:
                    return None
                offset += stride * position
        shape.extend(self.shape[len(items) :])
        strides.extend(self.strides[len(items) :])
        return self._view(shape, strides, offset, self.dtype)


cdef inline ArrayBase blank_array(ContextBase context, str kind, dtype):
    cdef ArrayBase array = ArrayBase.__new__(context.array_type)
    array._context, array.kind, array.dtype = context, kind, dtype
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
    ContextBase context, str kind, Lease lease, uintptr_t address, tuple shape, tuple strides, dtype,
    bint readonly=False,
):
    """An array over memory that `lease` keeps valid. `strides` of None means C order."""
    cdef int64_t itemsize = dtype.itemsize
    cdef ArrayBase array = blank_array(context, kind, dtype)
    array.lease, array._readonly = lease, readonly
    if strides is None:
        strides = contiguous_strides(shape, itemsize)
    array.lay_out(address, shape, strides, itemsize)
    return array


def extents_overlap(ArrayBase a not None, ArrayBase b not None):
    """Whether the ranges of bytes that two arrays span meet."""
    return a._low < b._high and b._low < a._high and a.size != 0 and b.size != 0


def same_strides(ArrayBase a not None, ArrayBase b not None):
    """Whether two arrays of one shape step alike along every axis that has a second element."""
    cdef Py_ssize_t axis
    for axis in range(len(a.shape)):
        if <int64_t>a.strides[axis] != <int64_t>b.strides[axis] and <int64_t>a.shape[axis] > 1:
            return False
    return True


def memset_unit(ArrayBase array not None, bytes pattern not None):
    """The byte or the word that `queue_set` can repeat to fill a dense array, or None."""
    cdef char* data = pattern
    cdef Py_ssize_t size = len(pattern)
    if memcmp(data, data + 1, size - 1) == 0:
        return pattern[:1]
    if array._context.entries.set_words == 0 or (array._low | <uintptr_t>array.nbytes) % 4 != 0:
        return None
    if size == 2:
        return pattern * 2
    return pattern[:4] if size % 4 == 0 and memcmp(data, data + 4, size - 4) == 0 else None


cdef struct NumpyArrayHead:  # Part of NumPy's stable ABI.
    PyObject head
    char* data


def address_of(host):
    """A NumPy array's first element. `host.ctypes` would take longer than a small copy."""
    if not isinstance(host, ndarray):
        raise TypeError(f"expected a NumPy array, not {type(host).__name__}")
    return <uintptr_t>(<NumpyArrayHead*><PyObject*>host).data


def copy_on_host(uintptr_t target, uintptr_t source, size_t nbytes):
    with nogil:
        memcpy(<void*>target, <void*>source, nbytes)


cdef inline int64_t small_int(value) noexcept:
    """A Python int from 0 to 2**31 - 1 as it is, and -1 for anything else."""
    cdef int overflow = 0
    cdef long long number
    if type(value) is not int:
        return -1
    number = as_long_long(<PyObject*>value, &overflow)
    return number if overflow == 0 and 0 <= number < (1LL << 31) else -1


cdef extern from "Python.h":
    """
    static inline long long unigpu_as_long_long(PyObject* number, int* overflow) {
    #if PY_VERSION_HEX >= 0x030C0000
      PyLongObject* whole = (PyLongObject*)number;
      if (PyUnstable_Long_IsCompact(whole)) return PyUnstable_Long_CompactValue(whole);
    #endif
      return PyLong_AsLongLongAndOverflow(number, overflow);
    }
    """
    long long as_long_long "unigpu_as_long_long"(PyObject*, int*)


cdef object empty(ContextBase context, shape, dtype, kind, StreamBase first_user):
    """With `first_user`, the block may be one that this stream has yet to finish with."""
    cdef int64_t itemsize, nbytes, length
    cdef list blocks
    cdef Lease lease = None
    cdef ArrayBase array
    cdef tuple lengths = shape if type(shape) is tuple else (shape,)
    context.require_own_process()
    if first_user is not None and not (type(kind) is str and kind == "device"):
        first_user = None  # The host may write it at once.
    try:
        known, itemsize = <tuple>plain_dtypes[dtype]
        free_lists = <dict>context.free_lists[kind]
    except (KeyError, TypeError):
        itemsize = 0
    nbytes = itemsize if len(lengths) <= 8 and type(kind) is str else 0
    for item in lengths:
        length = small_int(item)
        nbytes = nbytes * length if 0 < nbytes < (1LL << 31) else 0
    blocks = free_lists.get(size_class(nbytes)) if nbytes > 0 else None
    if blocks is not None and first_user is not None:
        lease = take_pending(blocks, first_user)
    if lease is None:
        if not blocks:
            return context.allocate_array(shape, dtype, kind, first_user)
        lease = new_lease(blocks.pop())
    array = blank_array(context, kind, known)
    array.lease = lease
    array.lay_out(lease.resource.address, lengths, contiguous_strides(lengths, itemsize), itemsize)
    return array


cpdef Lease take_pending(list home, StreamBase stream):
    """A dropped block of the free list `home` that only `stream` still uses, or None."""
    # A graph may be replayed on another stream, which is not ordered after that use.
    if home is None or not stream._timeline.dropped or stream._is_recorded():
        return None
    return stream._timeline.take_back(home, None)


cdef class DeviceBase:
    cdef public ContextBase _context

    def empty(self, shape, dtype, *, kind="device"):
        """A new C-ordered array whose contents are undefined. `kind` may be "pinned" or "managed".

        Blocks only when memory is short. Raises `OutOfMemoryError` if there is still too little.
        """
        return empty(self._context, shape, dtype, kind, None)
