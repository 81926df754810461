"""The flags that `unigpu matrix` shares with the pytest plugin, where they begin `--unigpu-`."""

FLAGS = {
    "backends": (
        "SPECS",
        "the columns, such as cpu,cpu+check (default: UNIGPU_BACKEND, which is then required; "
        "else every GPU backend, cpu and cpu+warp64)",
    ),
    "require": ("SPECS", "backends that fail, instead of being skipped, when they are absent"),
    "compile-for": (
        "TARGETS",
        "also compile the tests' kernels for these targets, such as cuda:sm_80,hip:gfx90a",
    ),
    "json": ("FILE", "save the results as JSON"),
    "html": ("FILE", "save the results as one web page"),
}
