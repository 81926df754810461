# cython: language_level=3, auto_pickle=False, cdivision=True
"""The runtime's hot paths, and the bookkeeping that no exception may cut short.

Python runs signal handlers only between its own instructions, so Ctrl-C cannot interrupt a stretch
of this code that calls no Python.

Most classes here are the base of a Python class that holds the policy. A fast path handles only
what is plainly right, and hands everything else, errors included, to a method of that class. Each
base declares those methods at its end.
"""

cimport cython
from cpython.contextvars cimport get_value
from cpython.exc cimport PyErr_CheckSignals, PyErr_Clear, PyErr_Occurred
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject, PyTypeObject
from cpython.pycapsule cimport (
    PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName
)
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.slice cimport PySlice_AdjustIndices, PySlice_Unpack
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE
from libc.float cimport FLT_MAX
from libc.math cimport fabs
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
)
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

import _thread
import os
import sys
import threading
from bisect import bisect_left, insort
from collections import deque
from contextvars import ContextVar
from functools import partial, update_wrapper
from operator import call
from types import MethodType

from numpy import ndarray

from unigpu.backend.errors import ClosedError, DeviceLostError, Error, ForkError, UnsupportedError

include "interrupts.pxi"
include "lifetime.pxi"
include "context.pxi"
include "timeline.pxi"
include "device_wait.pxi"
include "commands.pxi"
include "streams.pxi"
include "pool.pxi"
include "arrays.pxi"
include "dlpack.pxi"
include "neighbours.pxi"
include "launch.pxi"
include "numpy_hook.pxi"
