"""Choosing a device, on machines whose `cuda` and `hip` are played by the toy backend."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from unigpu_toy import ToyBackend, ToyDriver

import unigpu
from unigpu import Config, Probe, UnavailableError
from unigpu import _selection as selection
from unigpu._runtime import config
from unigpu.backend import registry

MIB = 1 << 20
ABSENT = Probe("absent", "nothing is plugged in")
BROKEN = Probe("broken", "run `module load rocm`")

pytestmark = pytest.mark.filterwarnings("error")


class Gpus(ToyBackend):
    """GPUs with this many MiB free. One with None cannot be opened."""

    def __init__(self, name, free_mib=(), state=ABSENT):
        self.name, self.free_mib, self.state = name, list(free_mib), state
        self.opened = []

    def probe(self):
        return Probe("available", device_count=len(self.free_mib)) if self.free_mib else self.state

    def open(self, index, options):
        if self.free_mib[index] is None:
            raise unigpu.DriverError(self.name, "open", 46, "DEVICE_UNAVAILABLE")
        self.opened.append(index)
        driver = ToyDriver(index, self.name, frozenset({f"{self.name}{index}_only"}))
        driver.memory_info = lambda: (self.free_mib[index] * MIB, 1024 * MIB)
        return driver


@pytest.fixture
def machine(monkeypatch):
    """A process that has opened nothing yet."""
    backends = {name: Gpus(name) for name in ("cuda", "hip")}
    backends["cpu"] = Gpus("cpu", [1024])
    backends["cpu"].options = frozenset({"check", "warp64"})
    load_backend = registry.load_backend
    monkeypatch.setattr(registry, "load_backend", lambda n: backends.get(n) or load_backend(n))
    monkeypatch.setattr(registry, "_compiler_for", registry._compiler_for.__wrapped__)
    monkeypatch.setattr(registry, "_available", {})
    monkeypatch.setattr(selection, "_state", selection._State())
    monkeypatch.setattr(config, "_config", None)
    monkeypatch.setattr(config, "_in_use", False)
    monkeypatch.delenv("UNIGPU_BACKEND", raising=False)
    monkeypatch.delenv("UNIGPU_FLAGS", raising=False)
    return backends


def place(device):
    return f"{device.backend}:{device.index}"


def test_the_order_is_cuda_then_hip(machine):
    machine["cuda"].free_mib = machine["hip"].free_mib = [1, 1]
    assert place(unigpu.device()) == "cuda:0"
    assert (machine["cuda"].opened, machine["hip"].opened) == ([0], [])
    assert list(map(place, unigpu.devices())) == ["cuda:0", "cuda:1"]


def test_a_working_gpu_wins_over_a_broken_one(machine):
    machine["cuda"].state, machine["hip"].free_mib = BROKEN, [1]
    assert place(unigpu.device()) == "hip:0"


def test_landing_on_cpu_warns_once(machine):
    with pytest.warns(unigpu.NoGPUWarning, match="cuda is absent: nothing is plugged") as caught:
        device = unigpu.device()
    assert [warning.filename for warning in caught] == [__file__]
    assert unigpu.devices() == [device] == [unigpu.device("cpu")]


def test_a_broken_gpu_raises_instead_of_landing_on_cpu(machine):
    machine["hip"].state = BROKEN
    with pytest.raises(UnavailableError, match=r"(?s)module load rocm.*UNIGPU_BACKEND=cpu"):
        unigpu.device()
    assert place(unigpu.device("hip,cpu")) == "cpu:0"


def test_a_spec_never_falls_back(machine, monkeypatch):
    monkeypatch.setenv("UNIGPU_BACKEND", "hip")
    with pytest.raises(UnavailableError, match="hip is absent: nothing is plugged in"):
        unigpu.device()
    with pytest.raises(UnavailableError, match=r"no cpu:1: cpu has 1 device"):
        unigpu.device("cpu:1")
    with pytest.raises(UnavailableError, match=r"no backend named 'metal'. Installed: cuda, hip"):
        unigpu.device("metal")
    assert machine["cpu"].opened == []


def test_the_environment_is_read_at_each_call_and_empty_is_unset(machine, monkeypatch):
    machine["hip"].free_mib = [1, 1]
    for value, expected in [("hip:1", "hip:1"), (" CPU ", "cpu:0"), ("", "hip:0"), (" ", "hip:0")]:
        monkeypatch.setenv("UNIGPU_BACKEND", value)
        assert place(unigpu.device()) == expected


def test_a_list_gives_its_first_available_entry(machine):
    machine["hip"].free_mib = [1, 1]
    assert list(map(place, unigpu.devices("cuda, hip:2, hip, cpu"))) == ["hip:0", "hip:1"]
    with pytest.warns(UserWarning, match="no backend named 'hpi'"):
        assert place(unigpu.device("hpi,cpu")) == "cpu:0"


def test_the_same_device_is_the_same_object(machine):
    specs = ["cpu+check+warp64", "CPU:0 + warp64 + check"] * 4
    with ThreadPoolExecutor(8) as pool:
        (variant,) = set(pool.map(unigpu.device, specs))
    assert variant is not unigpu.device("cpu")
    assert machine["cpu"].opened == [0, 0]


def test_bad_specs(machine):
    with pytest.raises(ValueError, match=r"no option \+chek. It has \+check, \+warp64"):
        unigpu.device("cpu+chek")
    with pytest.raises(TypeError, match="such as 'cuda:1', not int"):
        unigpu.device(0)


def test_require_selects_by_capability(machine):
    machine["cuda"].free_mib = machine["hip"].free_mib = [1, 1]
    assert place(unigpu.device(require=["hip1_only"])) == "hip:1"
    assert place(unigpu.device(require="cuda1_only")) == "cuda:1"
    with pytest.raises(UnavailableError, match="cuda:0 lacks 'hip1_only'"):
        unigpu.device("cuda", require=["hip1_only"])
    with pytest.raises(UnavailableError, match="cpu:0 lacks 'magic'"):
        unigpu.device(require=["magic"])


@pytest.mark.parametrize(
    ("flags", "free_mib", "expected"),
    [
        ("-ll:gpu 2", [9, 9, 9, 9], [0, 1]),
        ("-ll:gpu_ids 3,1", [9, 9, 9, 9], [3, 1]),
        ("-hip:skipgpus 3", [9, 9, 9, 9], [3]),
        ("-hip:skipbusy", [None, 9, None, 9], [1, 3]),
        ("-hip:minavailmem 5", [9, 4, 5, 1], [0, 2]),
        ("-cuda:skipgpus 1 -cuda:skipbusy -cuda:minavailmem 5 -ll:gpu 1", [9, None, 1, 9, 9], [3]),
    ],
)
def test_the_configuration_selects_gpus(machine, monkeypatch, flags, free_mib, expected):
    machine["cuda"].free_mib = free_mib
    monkeypatch.setenv("UNIGPU_FLAGS", flags)
    assert unigpu.device().index == expected[0]
    assert [device.index for device in unigpu.devices()] == expected
    for index in set(range(len(free_mib))) - set(expected):
        with pytest.raises(UnavailableError, match=f"cuda:{index} has no suitable device"):
            unigpu.device(f"cuda:{index}")
    assert place(unigpu.device("cpu")) == "cpu:0"


@pytest.mark.parametrize(
    ("settings", "free_mib", "message"),
    [
        ({"num_gpus": 3}, [9, 9], "-ll:gpu asks for 3, but cuda has 2"),
        ({"num_gpus": 1}, [], "asks for GPUs"),
        ({"gpu_ids": [0, 2]}, [9, 9], "-ll:gpu_ids names device 2"),
        ({"num_gpus": 2, "skip_busy_gpus": True}, [9, None], "cuda:1 is busy"),
    ],
)
def test_too_few_gpus_is_an_error(machine, settings, free_mib, message):
    machine["cuda"].free_mib = free_mib
    unigpu.configure(Config(**settings))
    with pytest.raises(UnavailableError, match=message):
        unigpu.device()


def test_no_gpus_may_be_asked_for(machine):
    machine["cuda"].free_mib, machine["hip"].state = [9], BROKEN
    unigpu.configure(Config(num_gpus=0))
    with warnings.catch_warnings(action="ignore", category=unigpu.NoGPUWarning):
        assert place(unigpu.device()) == "cpu:0"
    assert machine["cuda"].opened == []


def test_a_busy_gpu_is_an_error_by_default_and_may_be_tried_again(machine):
    machine["cuda"].free_mib = [None, 9]
    with pytest.raises(unigpu.DriverError, match="DEVICE_UNAVAILABLE"):
        unigpu.device()
    unigpu.configure(Config(skip_busy_gpus=True))
    assert place(unigpu.device()) == "cuda:1"


def test_a_gpu_in_use_stays_chosen_as_it_fills(machine):
    machine["cuda"].free_mib = [9]
    unigpu.configure(Config(min_avail_mem=5 * MIB))
    device = unigpu.device()
    machine["cuda"].free_mib = [1]
    assert unigpu.devices() == [device]


def test_configure_comes_before_the_first_device(machine):
    with pytest.raises(TypeError, match="not tuple"):
        unigpu.configure(Config.from_argv([]))
    unigpu.configure(Config(task_streams=2))
    unigpu.device("cpu")
    unigpu.configure(Config(task_streams=2))
    with pytest.raises(RuntimeError, match="before the first"):
        unigpu.configure(Config())
