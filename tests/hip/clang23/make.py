"""Usage: make.py LLVM_BIN DEVICE_LIBRARIES OUTPUT. See README.md."""

import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import unigpu
from unigpu._algorithms.compiling import kernel_headers, translation_unit
from unigpu._algorithms.descriptor_kernels import kernel_name
from unigpu._operators.descriptor import slots
from unigpu.hip import isolation
from unigpu.hip.compiler import HipCompiler


def compile_with_hiprtc() -> tuple[bytes, str, mock._Call]:
    """The code object, the kernel's name, and what hipRTC was given."""
    definition = unigpu.reduction("sum", np.float32)._definition
    slot = next(s for s in slots() if (s.family, s.action, s.exclusive) == ("basic", "apply", True))
    name = kernel_name(definition, slot)
    source = translation_unit("descriptor.h", definition.apply.source)
    # With no preprocessor, the compile is handed every header as text.
    with (
        mock.patch.object(isolation, "compile", wraps=isolation.compile) as hiprtc,
        mock.patch.object(HipCompiler, "preprocessor_output", None),
    ):
        binary = unigpu.compile(
            source, target="hip:gfx90a", headers=kernel_headers(), kernels=[name]
        )
    if hiprtc.call_args is None:
        sys.exit("The kernel came from the cache. Set UNIGPU_CACHE_DIR to an empty folder.")
    return binary.image, name, hiprtc.call_args


def main(tools: Path, device_libraries: Path, output: Path) -> None:
    image, name, call = compile_with_hiprtc()
    files = call.kwargs["headers"] | {"program.hip": f"{call.args[0]}\nauto* used = {name};\n"}
    options = [option for option in call.kwargs["options"] if not option.startswith("--hiprtc")]
    with tempfile.TemporaryDirectory() as folder:

        def run(tool: str, *arguments: str | Path) -> None:
            subprocess.run([tools / tool, *arguments], cwd=folder, check=True)

        for file, text in files.items():
            Path(folder, file).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, file).write_text(text)
        Path(folder, "hiprtc.hsaco").write_bytes(image)
        options += ["-O3", "-I.", "-fms-extensions", f"--rocm-device-lib-path={device_libraries}"]
        options += ["--offload-device-only", "--no-gpu-bundle-output"]
        run("clang", *options, "program.hip", "-o", "clang.hsaco")
        run("llvm-objcopy", "--dump-section=.llvmbc=bitcode", "hiprtc.hsaco")
        run("llvm-objcopy", "--add-section=.llvmbc=bitcode", "clang.hsaco", output)


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
