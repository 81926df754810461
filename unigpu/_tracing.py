"""The folder in which cpu devices record which of their kernels' code ran.

For each image it holds `NAME.so`, the ELF file, and `NAME.hits`, with a byte for each of its
addresses. The compiler starts each run of straight code with a call of `HOOK`, which sets the byte
of the address that it returns to. Processes map the same file, so a crash loses nothing.
"""

from __future__ import annotations

import os
from pathlib import Path

from unigpu._lazy import importing

VARIABLE = "_UNIGPU_TRACE_FOLDER"
HOOK = "__sanitizer_cov_trace_pc"


def folder() -> Path | None:
    return Path(name) if (name := os.environ.get(VARIABLE)) else None


def hits_file(code: bytes) -> Path | None:
    """Puts the image into the folder, if there is one and the image calls the hook."""
    home = folder()
    if home is None or HOOK.encode() not in code or not home.is_dir():
        return None
    with importing():
        from hashlib import sha256

    image = home / f"{sha256(code).hexdigest()}.so"
    draft = image.with_suffix(f".{os.urandom(8).hex()}")
    draft.write_bytes(code)
    draft.replace(image)
    return image.with_suffix(".hits")
