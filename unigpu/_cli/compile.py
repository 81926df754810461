"""`unigpu compile`: builds binaries where there is no GPU, as on a login node."""

from __future__ import annotations

import argparse
import contextlib
import sys
from pathlib import Path

import unigpu
from unigpu.backend.specs import parse_target


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "unigpu compile FILE --target TARGET... -o OUT [OPTION...]"
    parser.description = (
        "Compiles a CUDA or HIP C++ file into binaries for Device.load. It needs the target's "
        "compiler, but no GPU and no driver. If any target fails, nothing is written."
    )
    parser.add_argument("file", metavar="FILE", type=Path, help="the source file")
    parser.add_argument(
        "--target",
        nargs="+",
        action="extend",
        required=True,
        help="such as cuda:sm_90, hip:gfx90a or cpu; `unigpu info` shows each device's",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        required=True,
        help="the binary; with several targets, a folder that gets NAME.TARGET.unigpu for each",
    )
    for flag, destination, metavar, description in [
        ("-D", "defines", "NAME[=VALUE]", "define a macro"),
        ("-I", "include_dirs", "FOLDER", "search a folder for included files"),
        ("--kernel", "kernels", "NAME", "add a template instance, such as 'scale<float, 4>'"),
        ("--option", "options", "OPTION", "a compiler option, as in --option=--use_fast_math"),
    ]:
        parser.add_argument(
            flag, dest=destination, metavar=metavar, action="append", default=[], help=description
        )
    parser.add_argument(
        "--warp-size", type=int, choices=[32, 64], help="the lanes that the source was written for"
    )


def run(arguments: argparse.Namespace) -> int:
    targets = [str(parse_target(text)) for item in arguments.target for text in item.split(",")]
    paths = _output_paths(arguments.file, arguments.output, targets)
    binaries = {
        path: unigpu.compile(
            arguments.file,
            target=target,
            kernels=arguments.kernels,
            defines=dict(d.split("=", 1) if "=" in d else (d, "1") for d in arguments.defines),
            include_dirs=arguments.include_dirs,
            options=arguments.options,
            warp_size=arguments.warp_size,
        )
        for target, path in paths.items()
    }
    for path, binary in binaries.items():
        if binary.log.strip():
            print(binary.log.rstrip(), file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        binary.save(path)
        print(f"{binary.target}: {path}")
    return 0


def _output_paths(source: Path, output: str, targets: list[str]) -> dict[str, Path]:
    path = Path(output)
    with contextlib.suppress(FileNotFoundError):
        path.stat()  # A path that cannot be right is refused before the compiles.
    if len(targets) == 1 and not output.endswith("/") and not path.is_dir():
        if path.exists() and path.samefile(source):
            raise ValueError(f"the output {path} is the source file")
        return {targets[0]: path}
    if path.exists() and not path.is_dir():
        raise ValueError(f"with several targets the output is a folder, but {path} is a file")
    return {t: path / f"{source.stem}.{t.replace(':', '-')}.unigpu" for t in targets}
