"""Reads AMD code objects and the bundles that hipcc wraps them in.

The runtime takes an image without its length, so nothing may reach it that has not passed here.
"""

from __future__ import annotations

from collections.abc import Iterator

from unigpu._lazy import importing
from unigpu.backend import elf
from unigpu.backend.compiler import ImageContents
from unigpu.backend.errors import CompileError

_MACHINE_AMDGPU = 224
_NOTE_METADATA = 32
_BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED_BUNDLE_MAGIC = b"CCOB"


def inspect(image: bytes, target: str) -> ImageContents:
    """Lists an image. Raises `CompileError` unless `target`, such as `gfx90a:xnack-`, runs it."""
    if image.startswith(_COMPRESSED_BUNDLE_MAGIC):
        raise CompileError(
            "the image is a compressed bundle, whose kernels cannot be checked. "
            "Build it with --no-offload-compress."
        )
    if image.startswith(_BUNDLE_MAGIC):
        image = unbundle(image, target)
    if not image.startswith(elf.MAGIC):
        raise CompileError(
            f"the image is not an AMD code object or a bundle of them, which hip:{target} needs. "
            "PTX runs only on NVIDIA GPUs. For C++ source, use compile()."
        )
    code = elf.Elf(image)
    if code.machine != _MACHINE_AMDGPU:
        raise _wrong_gpu(elf.machine_name(code.machine), target)
    built, kernels = _read_metadata(code)
    if not _runs_on(built, target):
        raise _wrong_gpu(f"hip:{built}", target)
    variables = _variables(code.symbols(dynamic=True))
    unexported = tuple(name for name in _variables(code.symbols()) if name not in variables)
    return ImageContents(kernels, variables, unexported=unexported)


def _variables(symbols: list[elf.Symbol]) -> dict[str, int]:
    return {
        symbol.name: symbol.size
        for symbol in symbols
        if symbol.type == elf.SYMBOL_OBJECT and symbol.section and not symbol.name.endswith(".kd")
    }


def unbundle(bundle: bytes, target: str) -> bytes:
    """The part of a bundle that is for `target`."""
    parts = dict(_bundle_parts(bundle))
    for built, part in parts.items():
        if _runs_on(built, target):
            return part
    raise _wrong_gpu(", ".join(f"hip:{built}" for built in parts) or "no GPU", target)


def target_id(name: str) -> str:
    """The end of a name such as `amdgcn-amd-amdhsa--gfx90a:xnack-`, or "" if it names no GPU.

    The triple before it varies: LLVM 23 writes `amdgcn-amd-amdhsa-unknown-gfx90a`.
    """
    _, start, rest = name.partition("gfx")
    return start + rest


def _bundle_parts(bundle: bytes) -> Iterator[tuple[str, bytes]]:
    (count,) = elf.unpack("<Q", bundle, len(_BUNDLE_MAGIC))
    position = len(_BUNDLE_MAGIC) + 8
    for _ in range(count):
        offset, size, length = elf.unpack("<QQQ", bundle, position)
        name = elf.take(bundle, position + 24, length).decode(errors="replace")
        position += 24 + length
        part = elf.take(bundle, offset, size)
        if built := target_id(name):
            yield built, part


def _runs_on(built: str, target: str) -> bool:
    """A feature, such as `xnack+`, that only one side names fits either setting."""
    processor, *features = built.split(":")
    target_processor, *target_features = target.split(":")
    settings = {feature[:-1]: feature for feature in target_features}
    if any(settings.get(feature[:-1], feature) != feature for feature in features):
        return False
    if processor.endswith("-generic"):  # The runtime knows which members of the family it covers.
        return target_processor.startswith(processor.partition("-")[0])
    return processor == target_processor


def _wrong_gpu(built: str, target: str) -> CompileError:
    return CompileError(
        f"the image was built for {built}, and cannot run on hip:{target}. Compile it for {target}."
    )


def _read_metadata(code: elf.Elf) -> tuple[str, dict[str, tuple[tuple[int, int], ...]]]:
    """The target and each kernel's parameters, without those that the runtime adds."""
    with importing():
        import msgpack  # A run that finds all in the cache never needs it.

    notes = [
        data for owner, kind, data in code.notes() if (owner, kind) == ("AMDGPU", _NOTE_METADATA)
    ]
    if not notes:
        raise elf.damaged("it has no AMDGPU metadata, which code objects of version 4 and up have")
    built, kernels = "", {}
    try:
        for note in notes:
            metadata = msgpack.unpackb(note)
            built = target_id(metadata["amdhsa.target"])
            if not built:
                raise ValueError(f"the target {metadata['amdhsa.target']!r} names no GPU")
            for kernel in metadata.get("amdhsa.kernels") or ():
                kernels[str(kernel[".name"])] = tuple(
                    (int(argument[".offset"]), int(argument[".size"]))
                    for argument in kernel.get(".args", ())
                    if not argument[".value_kind"].startswith("hidden_")
                )
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise elf.damaged(f"its metadata is malformed ({type(error).__name__}: {error})") from None
    return built, kernels
