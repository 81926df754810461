import dataclasses
import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unigpu import Config

MIB = 1 << 20

# Field, flag, default, a value on the command line, and what it means.
SETTINGS = [
    ("num_gpus", "-ll:gpu", None, "2", 2),
    ("gpu_ids", "-ll:gpu_ids", None, "3,0", (3, 0)),
    ("skip_gpu_count", "-hip:skipgpus", 0, "1", 1),
    ("skip_busy_gpus", "-hip:skipbusy", False, "1", True),
    ("min_avail_mem", "-hip:minavailmem", 0, "5", 5 * MIB),
    ("fb_mem_size", "-ll:fsize", 0, "2g", 2048 * MIB),
    ("use_dynamic_fb", "-hip:dynfb", True, "0", False),
    ("dynfb_max_size", "-hip:dynfb_max", None, "64k", 65536),
    ("zc_mem_size", "-ll:zsize", None, "0", 0),
    ("zc_ib_size", "-ll:ib_zsize", 256 * MIB, "7M", 7 * MIB),
    ("uvm_mem_size", "-ll:msize", None, "1GiB", 1024 * MIB),
    ("hostreg_limit", "-hip:hostreg", 1024 * MIB, "3m", 3 * MIB),
    ("task_streams", "-ll:streams", 12, "5", 5),
    ("d2d_streams", "-ll:d2d_streams", 4, "2", 2),
    ("d2d_stream_priority", "-ll:d2d_priority", -1, "-3", -3),
    ("task_context_sync", "-hip:contextsync", -1, "0", 0),
    ("use_ipc", "-hip:ipc", True, "0", False),
]
FLAGS = [flag for _, flag, *_ in SETTINGS]
REALM_ONLY = ["-ll:ib_fsize", "-ll:gpuworkthread", "-ll:gpuworker", "-ll:pin"]
REALM_ONLY += ["-hip:callbacks", "-cuda:maxctxsync", "-hip:mtdma"]


@pytest.fixture(autouse=True, scope="module")
def _no_flags():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("UNIGPU_FLAGS", raising=False)
        yield


def test_defaults():
    assert dataclasses.asdict(Config()) == {name: default for name, _, default, *_ in SETTINGS}


@pytest.mark.parametrize(("name", "flag", "default", "text", "value"), SETTINGS, ids=FLAGS)
def test_each_flag_sets_its_field_and_refuses_bad_values_by_name(name, flag, default, text, value):
    for spelling in (flag, flag.replace("-hip:", "-cuda:")):
        config, rest = Config.from_argv(["prog", spelling, text, "input"])
        assert (config, rest) == (Config(**{name: value}), ["prog", "input"])
        if name != "skip_busy_gpus":
            with pytest.raises(ValueError, match=f"^{spelling} takes .*, not 'lots'"):
                Config.from_argv([spelling, "lots"])
            with pytest.raises(ValueError, match=f"^{spelling} needs a value"):
                Config.from_argv([spelling])
    with pytest.raises(ValueError, match=rf"^{name} \({flag}\) must be"):
        Config(**{name: "lots"})


@pytest.mark.parametrize(
    "flags",
    [
        "-ll:gpu -1",
        "-ll:gpu_ids 0,0",
        "-ll:gpu_ids 0,",
        "-ll:fsize -5",
        "-ll:fsize 1.5x",
        "-ll:fsize 99999999999t",
        "-ll:streams 0",
        "-hip:contextsync 2",
        "-hip:ipc 2",
        "-ll:pin no",
    ],
)
def test_values_out_of_range(flags):
    with pytest.raises(ValueError, match=flags.split()[0]):
        Config.from_argv(flags.split())


@pytest.mark.parametrize(
    "fields", [{"fb_mem_size": None}, {"fb_mem_size": 1.5}, {"num_gpus": True}, {"gpu_ids": ()}]
)
def test_bad_fields(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        Config(**fields)


def test_skipbusy_needs_no_value():
    expected = Config(skip_busy_gpus=True)
    assert Config.from_argv(["-cuda:skipbusy", "input"]) == (expected, ["input"])
    assert Config.from_argv(["-cuda:skipbusy"]) == (expected, [])


@pytest.mark.parametrize("flag", REALM_ONLY)
def test_flags_that_only_tune_realm_are_taken_with_a_warning(flag):
    with pytest.warns(UserWarning, match=f"{flag} .* no effect") as caught:
        assert Config.from_argv([flag, "1", "-ll:cpu", "4"]) == (Config(), ["-ll:cpu", "4"])
    assert caught[0].filename == __file__


def test_the_command_line_wins_over_the_environment(monkeypatch):
    monkeypatch.setenv("UNIGPU_FLAGS", " -ll:streams 2  -ll:fsize 1 ")
    assert Config.from_argv(["-ll:streams", "3"])[0] == Config(task_streams=3, fb_mem_size=MIB)


def test_the_environment_holds_only_flags(monkeypatch):
    monkeypatch.setenv("UNIGPU_FLAGS", "-ll:fsiz 1")
    with pytest.raises(ValueError, match="UNIGPU_FLAGS, '-ll:fsiz' is not"):
        Config.from_argv([])


def test_one_string_is_no_argument_list():
    with pytest.raises(TypeError, match="split it"):
        Config.from_argv("-ll:gpu 1")


def test_a_config_is_a_frozen_value():
    config = Config(gpu_ids=[np.int64(1), 0])
    assert {config, pickle.loads(pickle.dumps(config))} == {Config(gpu_ids=(1, 0))}
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.num_gpus = 1


@given(
    st.lists(
        st.sampled_from(FLAGS + REALM_ONLY)
        | st.text(max_size=4)
        | st.text("0123456789,-kmg", max_size=24),
        max_size=6,
    )
)
def test_any_arguments_give_a_config_or_an_error_that_names_a_flag(argv):
    with warnings.catch_warnings(action="ignore"):
        try:
            outcome = Config.from_argv(argv)
        except ValueError as error:
            outcome = str(error)
    if isinstance(outcome, str):
        assert outcome.split()[0] in argv
    else:
        assert not set(outcome[1]) & set(FLAGS + REALM_ONLY)
