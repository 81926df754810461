"""Debug messages reach a program that asks for them, and no other."""

PROGRAM = """
    import contextlib, unigpu

    dev = unigpu.device("cpu")
    dev.compile("__global__ void logged() {}")
    with contextlib.suppress(MemoryError):
        dev.empty(1 << 20, "u1"), dev.empty(8 << 20, "u1")
    with unigpu.Executor(dev) as pool:
        pool.submit(int, "x")
"""
LISTEN = """
    import logging, sys
    logging.basicConfig(stream=sys.stdout, format="%(levelname)s %(name)s %(message)s")
    logging.getLogger("unigpu").setLevel(logging.DEBUG)
"""


def test_each_area_logs_under_the_unigpu_logger(project):
    printed = project.script(LISTEN + PROGRAM, UNIGPU_FLAGS="-hip:dynfb_max 4")
    assert "DEBUG unigpu.compile " in printed
    assert "DEBUG unigpu.memory cpu:0: reserved 2097152 bytes (device)" in printed
    assert "DEBUG unigpu.memory short of device memory for 8388608 bytes" in printed
    assert "DEBUG unigpu.tasks a task failed with ValueError(" in printed


def test_nothing_is_printed_unasked(project):
    result = project.python("-c", "if True:" + PROGRAM, UNIGPU_FLAGS="-hip:dynfb_max 4")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
