# cython: language_level=3, auto_pickle=False, cdivision=True
"""The runtime's hot paths: stamping uses, taking pooled memory, launching and DLPack's structs.

Each class here is the base of a Python class that holds the policy. A fast path handles only what
is plainly right, and hands everything else, errors included, to a method of that class.
"""

cimport cython
from cpython.contextvars cimport get_value
from cpython.exc cimport PyErr_Clear
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.object cimport PyObject, PyTypeObject
from cpython.pycapsule cimport (
    PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName
)
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.float cimport FLT_MAX
from libc.math cimport fabs
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
)
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

import os

from unigpu._runtime.context import task_stream
from unigpu.backend.errors import ClosedError, ForkError

include "lifetime.pxi"
include "arrays.pxi"
include "dlpack.pxi"
include "launch.pxi"
include "numpy_hook.pxi"
