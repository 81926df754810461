"""The parts of CuPy that compile and run a user's C++."""

from __future__ import annotations


def _from(module: str, names: str) -> dict[str, str]:
    return {name: f"{__name__}.{module}:{name}" for name in names.split()}


NAMES: dict[str, dict[str, str]] = {
    "cupy": {
        **_from("raw", "RawKernel RawModule"),
        **_from("elementwise", "ElementwiseKernel"),
        **_from("reduction", "ReductionKernel"),
        **_from("memo", "memoize clear_memo"),
        **_from("fusion", "fuse"),
    },
    "cupy._core._scalar": _from("parameters", "get_typename"),
    "cupy._core.fusion": _from("fusion", "Fusion"),
    "cupy.cuda": _from("function", "Function Module"),
    "cupy.cuda.compiler": _from(
        "compiling", "CompileException JitifyException is_valid_kernel_name"
    ),
    "cupy.cuda.texture": {
        **_from("texture_descriptors", "ChannelFormatDescriptor TextureDescriptor"),
        **_from("texture", "CUDAarray ResourceDescriptor SurfaceObject TextureObject"),
    },
}
"""For each of CuPy's modules, where each of its names is defined, as `MODULE:NAME`."""
