"""Finding backends through entry points."""

import json
from importlib import metadata

import pytest

from unigpu.backend import registry

FAULTS = {
    "missing": ("import no_such_module", "failed to load (ModuleNotFoundError"),
    "9lives": ("from unigpu_toy import backend", "needs another name"),
    "exits": ("raise SystemExit(3)", "failed to load (SystemExit: 3"),
    "empty": ("backend = object()", "protocol_version"),
    "future": ("class backend: protocol_version = 99", "written for version 99"),
    "raises": ("class backend: protocol_version = 1; probe = lambda: 1 / 0", "ZeroDivisionError"),
    "vague": ("class backend: protocol_version = 1; probe = lambda: True", "not a Probe"),
}


def test_the_built_in_backends_are_the_packages_own_entry_points():
    declared = metadata.distribution("unigpu").entry_points.select(group="unigpu.backends")
    assert {entry.name: entry.load() for entry in declared} == {
        name: registry.load_backend(name) for name in registry.BUILT_IN
    }


def test_a_faulty_plugin_disables_only_itself(project):
    for name, (source, _) in FAULTS.items():
        project.install_backend(name, source)
    (project.install_backend("damaged") / "entry_points.txt").write_text("[unigpu.backends]\n?")
    project.install_backend("toy")
    backends = json.loads(project.unigpu("info", "--json").stdout)["backends"]
    for name, (_, reason) in FAULTS.items():
        assert backends[name]["state"] == "broken"
        assert reason in backends[name]["reason"]
    assert backends["cpu"]["state"] == backends["toy"]["state"] == "available"


def test_a_plugin_loads_only_when_it_is_named(project):
    project.install_backend("noisy", "print('loaded'); from unigpu_toy import backend")
    output = project.script("""
        import unigpu, warnings
        warnings.simplefilter("ignore")
        print(unigpu.device().backend)
        print(unigpu.device("noisy:1").name)
    """)
    assert output.splitlines() == ["cpu", "loaded", "Toy device 1"]


def test_the_core_runs_on_a_backend_from_another_package(project):
    project.install_backend("toy")
    output = project.script("""
        import numpy as np, unigpu, unigpu_toy
        device = unigpu.device("toy")
        array = device.zeros(8, np.int32)
        kernel = device.load(unigpu_toy.IMAGE).kernel("iota", signature="int*, int")
        kernel(array[1:], 10, grid=2, block=3)
        print(unigpu.device("cpu").asarray(array.to_numpy()).to_numpy().tolist())
        try:
            device.compile("__global__ void nothing() {}")
        except unigpu.Error as error:
            print("compile" in str(error))
    """)
    assert output.splitlines() == ["[0, 10, 11, 12, 13, 14, 15, 0]", "True"]


@pytest.mark.parametrize("backend", ["cuda", "hip"])
def test_a_gpu_backend_with_no_gpu_says_what_is_missing(project, backend):
    result = project.python("-c", "import unigpu; unigpu.device()", UNIGPU_BACKEND=backend)
    assert f"UnavailableError: {backend} is absent: no " in result.stderr


def test_importing_unigpu_is_inert(project):
    output = project.script("""
        import os, sys, numpy
        threads, modules = os.listdir("/proc/self/task"), set(sys.modules)
        import unigpu
        heavy = {"cuda", "hip", "unigpu.cuda", "unigpu.hip", "unigpu.cpu", "unigpu.testing",
                 "subprocess", "importlib.metadata", "concurrent.futures", "tempfile", "logging"}
        print(sorted(heavy & set(sys.modules) - modules), os.listdir("/proc/self/task") == threads)
    """)
    assert output == "[] True\n"


def test_a_forked_child_gets_a_new_cpu_and_no_gpu(project):
    project.install_backend("toy")
    output = project.script("""
        import os, unigpu
        cpu, gpu = unigpu.device("cpu"), unigpu.device("toy")
        if os.fork() == 0:
            print(unigpu.device("cpu").zeros(2, "i").to_numpy(), unigpu.device("cpu") is cpu)
            try:
                unigpu.device("toy:1")
            except unigpu.ForkError as error:
                print("spawn" in str(error))
        else:
            os.wait()
            print(unigpu.device("cpu") is cpu, unigpu.device("toy:1").index)
    """)
    assert output.splitlines() == ["[0 0] False", "True", "True 1"]
