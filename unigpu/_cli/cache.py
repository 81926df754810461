"""`unigpu cache`: shows or empties the compile cache."""

from __future__ import annotations

import argparse

from unigpu._compiler import cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Shows or empties the cache of compiled kernels. UNIGPU_CACHE_DIR moves it."
    )
    parser.add_argument(
        "action",
        choices=["info", "clear"],
        help="info: show its folder and size; clear: remove its entries, and no other file",
    )


def run(arguments: argparse.Namespace) -> int:
    usage = cache.clear() if arguments.action == "clear" else cache.usage()
    size = f"{usage.nbytes / 2**20:.1f} MiB"
    print(f"folder   {cache.folder()}")
    if arguments.action == "clear":
        print(f"removed  {usage.entries} ({size})")
    else:
        print(f"entries  {usage.entries}\nsize     {size} of {usage.limit_bytes >> 20} MiB")
    return 0
