import json
import sys
import warnings

import numpy as np
import pytest

import unigpu
from unigpu._cli import main

SOURCE = """
    #include "offset.h"
    template <class T> __global__ void fill(T* x) { x[threadIdx.x] = SCALE * ON + OFFSET; }
"""
MASKS = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "1", "ROCR_VISIBLE_DEVICES": "GPU-0"}


def test_version_and_help(project):
    assert project.unigpu("--version").stdout == f"unigpu {unigpu.__version__}\n"
    result = project.unigpu()
    assert result.returncode == 2
    assert all(name in result.stderr for name in ("info", "matrix", "compile", "cache"))


def test_info_shows_states_devices_and_all_three_masks(project):
    project.install_backend("toy")
    result = project.unigpu("info", UNIGPU_FLAGS="nonsense", **MASKS)
    assert result.returncode == 0
    expected = ["cuda: absent", "no AMD GPU", "cpu: available", "managed_memory", "Toy device 1"]
    expected += [f"{name}={value!r}" for name, value in MASKS.items()]
    assert [text for text in expected if text not in result.stdout] == []


def test_info_as_json_survives_a_device_that_will_not_open(project):
    project.install_backend("busy", "from unigpu_toy import backend; backend.open = None")
    facts = json.loads(project.unigpu("info", "--json").stdout)
    assert facts["environment"]["HIP_VISIBLE_DEVICES"] is None
    assert "TypeError" in facts["backends"]["busy"]["devices"][1]["error"]
    (cpu,) = facts["backends"]["cpu"]["devices"]
    assert (cpu["target"], cpu["properties"]["warp_size"]) == ("cpu", 32)
    assert facts["backends"]["cpu"]["libraries"]


def test_compile_for_several_targets_and_load(project):
    project.write("my kernels.cu", SOURCE)
    (project.folder / "inc").mkdir()
    project.write("inc/offset.h", "#define OFFSET 2")
    common = ["compile", "my kernels.cu", "-DSCALE=40", "-D", "ON", "-Iinc", "--kernel=fill<int>"]
    result = project.unigpu(*common, "--target", "cpu", "cuda:sm_80,cuda:sm_90", "-o", "out")
    assert result.returncode == 0, result.stderr
    assert sorted(path.name for path in (project.folder / "out").iterdir()) == [
        f"my kernels.{target}.unigpu" for target in ("cpu", "cuda-sm_80", "cuda-sm_90")
    ]
    assert project.unigpu(*common, "--target", "cpu", "-o", "one.bin").stdout == "cpu: one.bin\n"
    device = unigpu.device("cpu")
    x = device.zeros(3, np.int32)
    device.load(project.folder / "one.bin")["fill<int>"](x, grid=1, block=2)
    assert x.to_numpy().tolist() == [42, 42, 0]


def test_a_compile_error_names_the_line_and_writes_nothing(project):
    project.write("k.cu", "#ifdef UNIGPU_CUDA\n__global__ void k() { oops; }\n#endif")
    result = project.unigpu("compile", "k.cu", "--target", "cpu", "cuda:sm_80", "-o", "out")
    assert result.returncode == 1
    assert "k.cu(2)" in result.stderr or "k.cu:2" in result.stderr
    assert not (project.folder / "out").exists()


def test_cache_info_and_clear(project):
    cache = project.folder / "cache"
    project.environment["UNIGPU_CACHE_DIR"] = str(cache)
    project.write("k.cu", "__global__ void k() {}")
    project.unigpu("compile", "k.cu", "--target", "cpu", "-o", "k.bin")
    (cache / "notes.txt").touch()
    assert f"folder   {cache}\nentries  1\n" in project.unigpu("cache", "info").stdout
    assert "removed  1 " in project.unigpu("cache", "clear").stdout
    assert [path.name for path in cache.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("compile missing.cu --target cpu -o x", 2, "missing.cu"),
        ("compile k.cu --target cpu -o k.cu", 2, "is the source file"),
        ("compile k.cu --target cpu cpu+warp64 -o k.cu", 2, "k.cu is a file"),
        ("compile k.cu --target cpu+fast -o x", 2, "no option +fast"),
        ("compile k.cu --target sm_90 -o x", 1, "no backend named 'sm_90'"),
        ("compile k.cu --target cpu -D 1=2 -o x", 2, "'1'"),
        ("compile k.cu --target cpu -o loop", 2, "loop: Too many levels"),
        ("compile k.cu --target cpu -o k.cu/x", 2, "k.cu/x: Not a directory"),
        ("info extra", 2, "unrecognized arguments: extra"),
        ("matrix . --backends cpu missing/", 2, "no file or folder missing/"),
        ("matrix . -k saxpy", 2, "unrecognized arguments: -k"),
        ("matrix --require cdua --require cpu", 2, "no backend named 'cdua'"),
        ("matrix --compile-for cuda:sm_1", 2, "not a CUDA architecture"),
        ("matrix --json loop --html a.html", 2, "loop: Too many levels"),
        ("matrix --json a --html ./a", 2, "cannot both be saved"),
        ("matrix missing/", 2, "no file or folder missing/"),
        ("matrix --backends cpu+wrap64", 2, "no option +wrap64"),
        ("matrix --compile-for cuda", 2, "names no architecture"),
        ("matrix --json .", 2, "is a folder"),
        ("matrix -- --junitxml=a.xml", 2, "run pytest itself"),
        ("matrix --jobs 0", 2, "above 0"),
        ("matrix --merge k.cu", 2, "cannot read the report k.cu"),
        ("matrix --merge a.json", 2, "a.json: No such file"),
        ("matrix --merge a.json --backends cpu", 2, "runs no tests"),
        ("cache purge", 2, "invalid choice"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(
    project, monkeypatch, capsys, command, status, message
):
    source = project.write("k.cu", "__global__ void k() {}")
    (project.folder / "loop").symlink_to("loop")
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)  # `main` sets its own.
    with pytest.raises(SystemExit) as ending:
        sys.exit(main(command.split()))
    assert ending.value.code == status
    assert message in capsys.readouterr().err
    assert source.read_text() == "__global__ void k() {}"
