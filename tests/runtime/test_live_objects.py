"""The count of live objects, which follows every test of the suite, sees planted leaks."""

from pathlib import Path

PLUGINS = Path(__file__).parents[1] / "plugins"
TESTS = """
    import unigpu
    from unigpu._runtime.code.image import LoadedImage

    kept, dev = [], unigpu.device("toy")
    IMAGE = __import__("unigpu_toy").IMAGE

    def make():
        stream = dev.create_stream()
        return {
            "stream": stream,
            "event": dev.default_stream.record(),
            "array": dev.zeros(8, "f4", stream=stream),
            "module": LoadedImage(dev._context, IMAGE).lease,
        }

    def test_tidy():
        objects = make()
        objects["cycle"] = objects

    def test_stream(): kept.append(make()["stream"])
    def test_event(): kept.append(make()["event"])
    def test_array(): kept.append(make()["array"][1:])
    def test_module(): kept.append(make()["module"])
"""


def test_each_sort_of_leak_fails_its_own_test(project):
    project.install_backend("toy")
    project.write("test_planted.py", TESTS)
    project.write("live_objects.py", (PLUGINS / "live_objects.py").read_text())
    output = project.python("-m", "pytest", "-p", "live_objects", "-q").stdout
    assert "5 passed, 4 errors" in output
    for leak in ("'stream': 1", "'event': 1", "'byte of device memory': 256", "'module': 1"):
        assert f"Toy device 0>: {{{leak}}}" in output
