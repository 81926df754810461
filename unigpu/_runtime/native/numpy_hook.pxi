# NumPy's allocator hook (NEP 49). The few declarations that it needs are part of NumPy's stable
# ABI and are repeated here, so that the build needs no NumPy headers.

from cpython.exc cimport PyErr_Fetch, PyErr_Restore, PyErr_SetInterrupt
from libc.stdlib cimport malloc, realloc
from libc.string cimport memset, strcpy

cdef struct DataMemHandler:
    char name[127]
    uint8_t version
    void* context
    void* (*allocate)(void*, size_t) noexcept nogil
    void* (*allocate_zeroed)(void*, size_t, size_t) noexcept nogil
    void* (*reallocate)(void*, void*, size_t) noexcept nogil
    void (*release)(void*, void*, size_t) noexcept nogil

ctypedef object (*SetHandler)(object)

cdef int SET_HANDLER_SLOT = 304


@cython.final
cdef class NumpyHandlerBlock:
    """Installs a handler for the length of a block. `api` is NumPy's `_ARRAY_API`."""

    cdef SetHandler set_handler
    cdef object handler
    cdef list before

    def __init__(self, api, handler):
        self.set_handler = <SetHandler>(<void**>PyCapsule_GetPointer(api, NULL))[SET_HANDLER_SLOT]
        self.handler, self.before = handler, []

    def __enter__(self):
        self.before.append(self.set_handler(self.handler))

    def __exit__(self, *exception):
        self.set_handler(self.before.pop())


@cython.final
cdef class NumpyAllocator:
    """Serves NumPy from a device's managed pool. `handler` is for `NumpyHandlerBlock`."""

    cdef readonly object handler
    cdef DataMemHandler functions
    cdef ContextBase context
    cdef object allocate
    cdef dict leases

    def __init__(self, ContextBase context not None, allocate):
        self.context, self.allocate, self.leases = context, allocate, {}
        strcpy(self.functions.name, b"unigpu_managed")
        self.functions.version = 1
        self.functions.context = <void*>self
        self.functions.allocate = numpy_allocate
        self.functions.allocate_zeroed = numpy_allocate_zeroed
        self.functions.reallocate = numpy_reallocate
        self.functions.release = numpy_release
        self.handler = PyCapsule_New(&self.functions, "mem_handler", NULL)
        Py_INCREF(self)  # Arrays call it until the interpreter's very end.

    cdef void* take(self, size_t nbytes) noexcept:
        cdef Lease lease
        nbytes = max(nbytes, <size_t>1)
        if exiting or self.context.fork_depth != fork_depth:
            return malloc(nbytes)  # No kernel can be given it, and NumPy must go on working.
        if nbytes >> 62:
            return NULL
        try:
            blocks = (<dict>self.context.free_lists["managed"]).get(size_class(nbytes))
            lease = new_lease(blocks.pop()) if blocks else self.allocate(nbytes)
            self.leases[lease.resource.address] = lease
            return <void*>lease.resource.address
        except KeyboardInterrupt:
            PyErr_SetInterrupt()
        except BaseException:
            pass  # NumPy raises a MemoryError of its own, whatever is set here.
        return NULL

    cdef void* move(self, void* old, size_t nbytes) noexcept:
        cdef Lease lease = self.leases.get(<uintptr_t>old)
        if lease is None and old != NULL:
            return realloc(old, nbytes)
        cdef void* new = self.take(nbytes)
        if new != NULL and old != NULL:
            memcpy(new, old, min(nbytes, <size_t>lease.resource.nbytes))
            self.give_back(old)
        return new

    cdef void give_back(self, void* address) noexcept:
        if self.leases.pop(<uintptr_t>address, None) is None:
            free(address)


# NumPy may call these without the GIL, and while an exception is on its way up.

cdef void* numpy_reallocate(void* context, void* old, size_t nbytes) noexcept with gil:
    cdef PyObject* kind
    cdef PyObject* value
    cdef PyObject* traceback
    PyErr_Fetch(&kind, &value, &traceback)
    cdef void* new = (<NumpyAllocator>context).move(old, nbytes)
    PyErr_Restore(kind, value, traceback)
    return new


cdef void* numpy_allocate(void* context, size_t nbytes) noexcept nogil:
    return numpy_reallocate(context, NULL, nbytes)


cdef void* numpy_allocate_zeroed(void* context, size_t count, size_t itemsize) noexcept nogil:
    if itemsize and count > (<size_t>-1) // itemsize:
        return NULL
    cdef void* address = numpy_allocate(context, count * itemsize)
    if address != NULL:
        memset(address, 0, count * itemsize)
    return address


cdef void numpy_release(void* context, void* address, size_t unreliable_size) noexcept with gil:
    cdef PyObject* kind
    cdef PyObject* value
    cdef PyObject* traceback
    PyErr_Fetch(&kind, &value, &traceback)
    (<NumpyAllocator>context).give_back(address)
    PyErr_Restore(kind, value, traceback)
