"""How `cupy` and its submodules are found."""

import importlib
import importlib.util
import inspect
import pickle

import cupy as cp
import pytest

from unigpu.cupy import _catalog


def test_install_opens_no_device_and_needs_no_scipy(project):
    output = project.script(
        """
        import sys
        sys.modules["scipy"] = None
        import unigpu.cupy
        from unigpu import _selection
        unigpu.cupy.install()
        unigpu.cupy.install()
        import cupy.cuda.runtime
        from cupy import *
        from cupyx.scipy import ndimage
        assert not _selection._state.devices
        print(cupy.fft.fft(ones(2)).real)
        try:
            ndimage.zoom
        except ImportError as error:
            print(error)
        """,
        UNIGPU_BACKEND="cpu",
    )
    assert output.startswith("[2. 0.]\n")
    assert "pip install scipy" in output


def test_install_refuses_to_follow_another_cupy(project):
    project.write("cupy.py", "")
    result = project.python("-c", "import cupy, unigpu.cupy; unigpu.cupy.install()")
    assert "RuntimeError: cupy was already imported, from" in result.stderr


def test_every_listed_name_is_served_or_says_that_it_is_lacking():
    lacking = []
    for module, names in _catalog.modules().items():
        assert importlib.util.find_spec(module) is not None
        for name in filter(str.isidentifier, names):
            try:
                getattr(importlib.import_module(module), name)
            except NotImplementedError:
                lacking.append(name)
    assert len(lacking) < 10, lacking


def test_a_name_that_cupy_lacks_is_missing():
    assert not any(hasattr(cp, name) for name in ("insert", "errstate", "longdouble", "ma"))
    assert not hasattr(cp.ones(1), "ctypes")
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("cupyx.scipy.optimize")


def test_a_name_that_we_lack_raises_when_it_is_used():
    from cupy.cuda import Graph
    from cupy_backends.cuda.libs import cublas
    from cupyx import jit
    from cupyx.scipy import signal

    class Derived(Graph):
        pass

    assert not isinstance(1, Graph)
    for use, named in [
        (jit.rawkernel, "cupyx.jit.rawkernel"),
        (lambda: jit.threadIdx.x, "cupyx.jit.threadIdx.x"),
        (cublas.sgemm, "cublas.sgemm"),
        (Derived, "a base class of Derived"),
        (cp.cuda.Stream().begin_capture, "stream capture"),
        (lambda: cp.cuda.Device().attributes["ClockRate"], "ClockRate"),
        (lambda: cp.nanargmax(cp.ones(1), dtype="i4"), "the argument 'dtype' of cupy.nanargmax"),
        (lambda: signal.lfilter([1], [1], cp.ones(2), zi=cp.ones(0)), "the argument 'zi'"),
    ]:
        with pytest.raises(NotImplementedError, match=f"stand-in for CuPy does not have .*{named}"):
            use()


def test_each_object_is_one_under_all_its_names():
    assert cp.abs is cp.absolute
    assert cp.cuda.memory.MemoryPool is cp.cuda.MemoryPool
    assert importlib.import_module("cupy_backends.cuda.api.runtime") is cp.cuda.runtime
    for each in (cp.sum, cp.add, cp.asarray, cp.ndarray, cp.fft.fft, cp.random.rand):
        assert pickle.loads(pickle.dumps(each)) is each


def test_functions_have_cupys_parameters():
    assert list(inspect.signature(cp.sum).parameters) == ["a", "axis", "dtype", "out", "keepdims"]
    assert {"sum", "cuda", "ndarray"} <= set(dir(cp))


def test_the_private_helpers_that_libraries_import():
    from cupy._core import elementwise_copy, internal

    assert internal._normalize_axis_indices((-1, 0), 3) == (0, 2)
    assert importlib.import_module("cupy.random._generator").RandomState is cp.random.RandomState
    assert internal.prod((2, 3)) == 6
    assert elementwise_copy(cp.asarray([1.5]), cp.zeros(2, int)).tolist() == [1, 1]
