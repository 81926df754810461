"""How the hip backend reports a machine that is not set up, and a runtime that returns errors."""

import os
import sys
import types

import numpy as np
import pytest

import unigpu
from unigpu import _libraries
from unigpu._vendor import plugin
from unigpu.hip import backend, compiler, libraries
from unigpu.testing.conformance.support import run_python


@pytest.fixture(autouse=True)
def _needs_a_device():
    probe = unigpu.probe()["hip"]
    if probe.state == "absent":
        pytest.skip(probe.reason)


@pytest.fixture
def gpu_nodes(tmp_path, monkeypatch):
    """A folder that stands in for /dev on a machine with an AMD GPU."""
    (tmp_path / "dri").mkdir()
    for node in ("kfd", "dri/renderD128"):
        (tmp_path / node).touch()
    monkeypatch.setattr(plugin, "DEVICE_FOLDER", tmp_path)
    return tmp_path


@pytest.fixture
def make_fail(monkeypatch):
    """Makes a call of the bindings return an error, for the drivers that have yet to use it."""
    hip = libraries.bindings()

    def make_fail(call, error):
        monkeypatch.setattr(hip, call, lambda *_: (hip.hipError_t[error], None))

    return make_fail


@pytest.fixture
def driver():
    """One of its own, since a fault is remembered for good."""
    return backend.open(0, frozenset())


@pytest.fixture
def rocm_in(monkeypatch):
    """Makes the search for ROCm start afresh, with only the given variables."""

    def rocm_in(**variables):
        monkeypatch.setattr(_libraries, "_loaded_file", lambda _: None)
        monkeypatch.setattr(libraries, "load", libraries.load.__wrapped__)
        monkeypatch.setattr(os, "environ", variables)

    return rocm_in


def test_a_missing_rocm_is_broken_only_beside_a_gpu(gpu_nodes, rocm_in, monkeypatch):
    rocm_in()
    monkeypatch.setitem(libraries._SUFFIXES, "amdhip64", (".none",))
    probe = backend.probe()
    assert probe.state == "broken"
    assert "module load rocm" in probe.reason
    (gpu_nodes / "kfd").unlink()
    probe = backend.probe()
    assert probe.state == "absent"
    assert "there is no" in probe.reason


def test_a_device_node_that_does_not_open_is_no_gpu(gpu_nodes, make_fail):
    make_fail("hipGetDeviceCount", "hipErrorNoDevice")
    (gpu_nodes / "kfd").unlink()
    (gpu_nodes / "kfd").mkdir()  # Not even root can open this for writing.
    probe = backend.probe()
    assert probe.state == "absent"
    assert "may not open" in probe.reason


def test_a_damaged_rocm_is_named(gpu_nodes, rocm_in, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libamdhip64.so.6").write_text("not a library")
    rocm_in(ROCM_PATH=str(tmp_path))
    assert f"{tmp_path}/lib/libamdhip64.so.6 does not load" in backend.probe().reason


def test_the_rocm_that_pytorch_bundles_comes_first(rocm_in, tmp_path, monkeypatch):
    (tmp_path / "torch/lib").mkdir(parents=True)
    (tmp_path / "torch/__init__.py").touch()
    (tmp_path / "torch/lib/libamdhip64.so").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.setitem(sys.modules, "_rocm_sdk_core", types.ModuleType("without_a_spec"))
    rocm_in(ROCM_PATH=os.environ.get("ROCM_PATH", ""))
    with pytest.raises(unigpu.UnavailableError, match=r"torch/lib/.* does not load"):
        libraries.load("amdhip64")


def test_a_runtime_that_is_already_loaded_is_the_one_used(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libamdhip64.so").write_text("not a library")
    path = libraries.load("amdhip64").path
    program = f"""
        import ctypes, unigpu
        ctypes.CDLL({path!r})
        unigpu.device("hip").memory_info()
        print(unigpu.probe()["hip"].libraries["amdhip64"])
    """
    result = run_python(program, env=os.environ | {"ROCM_PATH": str(tmp_path)})
    assert result.stdout == f"{path}\n", result.stderr


def test_missing_bindings_name_the_package(gpu_nodes, monkeypatch):
    monkeypatch.setattr(libraries, "bindings", libraries.bindings.__wrapped__)
    monkeypatch.setitem(sys.modules, "rocm.bindings.hip", None)
    probe = backend.probe()
    assert probe.state == "broken"
    assert "pip install 'hip-python" in probe.reason


def test_a_runtime_that_does_not_start_is_broken(gpu_nodes, make_fail):
    make_fail("hipGetDeviceCount", "hipErrorNotInitialized")
    probe = backend.probe()
    assert probe.state == "broken"
    assert "hipErrorNotInitialized" in probe.reason
    assert "amdhip64" in probe.libraries


def test_a_missing_compiler_removes_only_its_capabilities(monkeypatch):
    def locate():
        raise unigpu.UnavailableError("no hipRTC")

    everything = backend.probe().capabilities
    monkeypatch.setattr(compiler, "locate", locate)
    probe = backend.probe()
    assert (probe.state, probe.reason) == ("available", "no hipRTC")
    assert everything - probe.capabilities == {"compile", "linking"}


@pytest.mark.parametrize("variable", ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"])
def test_hidden_devices_are_absent_and_the_mask_is_shown(gpu_nodes, variable):
    program = f"""
        import pathlib, unigpu._vendor.plugin
        unigpu._vendor.plugin.DEVICE_FOLDER = pathlib.Path({str(gpu_nodes)!r})
        print(unigpu.probe()["hip"])
    """
    output = run_python(program, env=os.environ | {variable: "99"}).stdout
    assert "state='absent'" in output
    assert f"{variable}='99'" in output


def test_there_is_no_device_beyond_the_last():
    with pytest.raises(unigpu.UnavailableError, match="no hip:99"):
        backend.open(99, frozenset())


def test_a_refused_call_names_itself(driver):
    with pytest.raises(unigpu.DriverError) as caught:
        driver.free(64, "device")
    error = caught.value
    assert (error.backend, error.call, error.name) == ("hip", "hipFree", "hipErrorInvalidValue")
    assert driver.launch_error(4242).code == 4242
    with pytest.raises(ValueError, match="64 bytes"):
        driver.import_memory(b"short")


def test_a_call_that_the_runtime_lacks_is_unsupported(driver, monkeypatch):
    def missing(*_):
        raise RuntimeError("failed to dlsym")

    monkeypatch.setattr(libraries.bindings(), "hipMemGetInfo", missing)
    with pytest.raises(unigpu.UnsupportedError, match="hipMemGetInfo"):
        driver.memory_info()


def test_a_range_that_kernels_would_see_elsewhere_is_not_left_pinned(driver, monkeypatch):
    hip = libraries.bindings()
    elsewhere = hip.hipError_t.hipSuccess, 4096
    monkeypatch.setattr(hip, "hipHostGetDevicePointer", lambda *_: elsewhere)
    data = bytes(100)
    with pytest.raises(unigpu.UnsupportedError, match="another address"):
        driver.register_host(id(data), len(data))
    assert driver.pointer_info(id(data)) is None


def test_only_a_bad_image_is_a_compile_error(driver, make_fail):
    make_fail("hipModuleLoadData", "hipErrorUnknown")
    with pytest.raises(unigpu.DriverError):
        driver.load_module(b"")


def test_a_module_that_fails_to_unload_keeps_its_image(driver, make_fail, monkeypatch):
    monkeypatch.setattr(driver, "_load_image", lambda image: 64)
    make_fail("hipModuleUnload", "hipErrorUnknown")
    module = driver.load_module(b"image")
    with pytest.raises(unigpu.DriverError):
        driver.unload_module(module)
    assert driver._images == {module: b"image"}


def test_an_image_for_another_gpu_is_refused(driver):
    other = "hip:gfx1200" if "gfx1200" not in driver.info.target else "hip:gfx90a"
    binary = unigpu.compile("__global__ void kernel() {}", target=other)
    with pytest.raises(unigpu.CompileError, match=driver.info.target[:10]):
        driver.load_module(binary.image)


@pytest.mark.parametrize("first_to_hear", ["wait", "launch", "free"])
def test_a_fault_is_reported_once_and_loses_the_device(driver, make_fail, first_to_hear):
    # ROCm 6.3 aborts instead of returning this, so only the bindings can be made to.
    for call in ("hipDeviceSynchronize", "hipFree"):
        make_fail(call, "hipErrorIllegalAddress")
    if first_to_hear == "free":
        driver.free(64, "device")
    if first_to_hear == "launch":
        assert isinstance(driver.launch_error(700), unigpu.KernelError)
    else:
        with pytest.raises(unigpu.KernelError, match="invalid address"):
            driver.synchronize()
    for call in (driver.synchronize, driver.memory_info):
        with pytest.raises(unigpu.DeviceLostError, match="invalid address"):
            call()
    driver.free(64, "pinned")


@pytest.mark.parametrize("status", ["hipErrorUnknown", "hipErrorOutOfMemory"])
def test_a_status_that_every_call_returns_is_a_fault_on_every_device(make_fail, status):
    drivers = [backend.open(index, frozenset()) for index in range(backend.probe().device_count)]
    for call in ("hipGetDevice", "hipDeviceSynchronize", "hipFree"):  # As ROCm 7 does.
        make_fail(call, status)
    for each in drivers:
        each.free(64, "device")
        with pytest.raises(unigpu.KernelError, match=f"or another hip device failed .{status}"):
            each.synchronize()
        with pytest.raises(unigpu.DeviceLostError):
            each.memory_info()


@pytest.mark.parametrize("has_atomics", [False, True])
def test_a_refused_launch_names_pcie_atomics_if_they_are_missing(driver, monkeypatch, has_atomics):
    hip = libraries.bindings()
    answers = {hip.hipDeviceAttribute_t.hipDeviceAttributeHostNativeAtomicSupported: has_atomics}
    monkeypatch.setattr(driver._api, "_functions", {})
    monkeypatch.setattr(hip, "hipDeviceGetAttribute", lambda which, _: (0, answers[which]))
    error = driver.launch_error(int(hip.hipError_t.hipErrorIllegalState))
    assert type(error) is (unigpu.DriverError if has_atomics else unigpu.UnsupportedError)
    assert ("PCIe atomics" in str(error)) != has_atomics


def test_a_refused_export_names_the_variable_that_helps(driver, make_fail):
    make_fail("hipIpcGetMemHandle", "hipErrorInvalidValue")
    with pytest.raises(unigpu.UnsupportedError, match="HSA_ENABLE_IPC_MODE_LEGACY=0"):
        driver.export_memory(64)


def test_wsl_needs_no_kfd_and_is_no_sign_of_an_amd_gpu(tmp_path, monkeypatch, make_fail):
    (tmp_path / "dxg").touch()
    monkeypatch.setattr(plugin, "DEVICE_FOLDER", tmp_path)
    assert backend.probe().state == "available"
    make_fail("hipGetDeviceCount", "hipErrorNotInitialized")
    probe = backend.probe()
    assert probe.state == "absent"
    assert "WSL needs AMD's Windows driver" in probe.reason
    assert "kfd" not in probe.reason


def test_host_memory_is_filled_and_copied_on_a_full_device(amd, monkeypatch):
    def allocate(nbytes, kind):
        if kind == "device":
            refused.append(nbytes)
            raise unigpu.OutOfMemoryError
        return real(nbytes, kind)

    real, refused = amd._context.driver.allocate, []
    amd.synchronize()
    amd.trim()
    monkeypatch.setattr(amd._context.driver, "allocate", allocate)
    array = amd.full(1 << 20, 1.5, np.float64, kind="pinned")
    assert (array.copy().to_numpy() == 1.5).all()
    assert refused


@pytest.mark.parametrize(("mode", "what"), [("r", "read-only memory"), ("r+", "a mapped file")])
def test_a_file_that_cannot_be_pinned_is_refused_with_advice(
    amd, driver, make_fail, monkeypatch, tmp_path, mode, what
):
    make_fail("hipHostRegister", "hipErrorInvalidValue")
    monkeypatch.setattr(amd._context.driver, "register_host", driver.register_host)
    (tmp_path / "data").write_bytes(bytes(100))
    mapped = np.memmap(tmp_path / "data", mode=mode)
    with pytest.raises(unigpu.UnsupportedError, match=f"{what}.*dev.asarray"), amd.pin(mapped):
        pass
    with pytest.raises(unigpu.DriverError), amd.pin(np.zeros(100)):
        pass
