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

    def record():
        array = dev.empty(2, "f8")
        with dev.capture() as graph:
            array.fill(1.5)  # The graph keeps the value in pinned memory.
        graph.launch()
        return graph

    def test_tidy():
        objects = make() | {"graph": record(), "texture": dev.texture(dev.zeros(8, "f4"))}
        objects["cycle"] = objects

    def test_stream(): kept.append(make()["stream"])
    def test_event(): kept.append(make()["event"])
    def test_array(): kept.append(make()["array"][1:])
    def test_module(): kept.append(make()["module"])
    def test_graph(): kept.append(record())
    def test_texture(): kept.append(dev.texture(dev.zeros(8, "f4")))

    def test_index_report():
        with dev.capture():  # As a recorded scatter does, for which the toy has no compiler.
            kept.append(dev._context.index_report(dev._context.resolve(None)))
"""
BACKEND = """
    from gpu_like import GpuLikeDriver
    from unigpu_toy import ToyDriver, backend

    backend.open = lambda index, options: GpuLikeDriver(ToyDriver(index))
"""


def test_each_sort_of_leak_fails_its_own_test(project):
    project.install_backend("toy", BACKEND)
    project.write("test_planted.py", TESTS)
    for name in ("live_objects.py", "gpu_like.py"):
        project.write(name, (PLUGINS / name).read_text())
    output = project.python("-m", "pytest", "-p", "live_objects", "-q").stdout
    assert "8 passed, 7 errors" in output
    own = {"byte of unigpu's own memory": 256}
    leaks = [{sort: 1} for sort in ("stream", "event", "module", "texture")]
    leaks += [{"byte of device memory": 256}, {"graph": 1, "byte of device memory": 256} | own, own]
    for leak in leaks:
        assert f"Toy device 0>: {leak}" in output
