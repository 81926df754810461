"""The parts of CuPy that compile and run a user's C++."""

from __future__ import annotations


def _from(module: str, names: str) -> dict[str, str]:
    return {name: f"{__name__}.{module}:{name}" for name in names.split()}


_KERNELS = {
    **_from("raw", "RawKernel RawModule"),
    **_from("elementwise", "ElementwiseKernel"),
    **_from("reduction", "ReductionKernel"),
}
_MEMO = _from("memo", "memoize clear_memo")
_CODE = _from("function", "Function Module")

NAMES: dict[str, dict[str, str]] = {
    "cupy": {**_KERNELS, **_MEMO, **_from("fusion", "fuse")},
    "cupy._core": _KERNELS,
    "cupy._core.fusion": _from("fusion", "Fusion fuse"),
    "cupy._util": _MEMO,
    "cupy.cuda": _CODE,
    "cupy.cuda.compiler": _from(
        "compiling", "CompileException JitifyException is_valid_kernel_name"
    ),
    "cupy.cuda.function": _CODE,
    "cupy.cuda.texture": {
        **_from("texture_descriptors", "ChannelFormatDescriptor TextureDescriptor"),
        **_from("texture", "CUDAarray ResourceDescriptor SurfaceObject TextureObject"),
    },
}
"""For each of CuPy's modules, where each of its names is defined, as `MODULE:NAME`."""
