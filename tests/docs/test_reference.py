"""The manual lists the whole public API, as tests/packaging/public_api.txt records it."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SNAPSHOT = (ROOT / "tests/packaging/public_api.txt").read_text().splitlines()
# Python cannot read the signature of a compiled `__call__`.
LAUNCH = "Kernel.__call__(*args, grid, block, shared_bytes=0, stream=None)"
LISTED_BY_FIELD = ("Config", "Probe", "RedOpDesc")
DESCRIBED_UNDER = {
    "DeviceProperties": "Device.properties",
    "Finding": "CheckError",
    "KernelAttributes": "Kernel.attributes",
    "MemoryInfo": "Device.memory_info",
    "Plan": "ReductionOp.plan",
    "PoolUsage": "Device.memory_info",
}


def page(name):
    return (ROOT / "docs" / name).read_text()


def entries():
    """What the first cells of the reference name, each with the code spans of its second cell."""
    rows = re.findall(r"^\| (`.*?) \| (.*) \|$", page("api.md").replace('"', "'"), re.MULTILINE)
    spans = re.compile(r"`([^`]+)`").findall
    return [(entry, spans(meaning)) for names, meaning in rows for entry in spans(names)]


def public():
    """The snapshot's names and signatures, as the reference spells them."""
    for line in SNAPSHOT:
        line = re.sub(r"^class (.*)\(.*", r"\1", line)
        line = re.sub(r"^(result|unigpu\.backend(?=\.DeviceProperties\.))", "unigpu", line)
        if re.match(r"unigpu\.(?!(backend|cpu|cuda|hip|testing)\b|mpi$)", line):
            entry = line.removeprefix("unigpu.")
            if entry not in (*DESCRIBED_UNDER, "IpcHandle"):
                yield LAUNCH if entry.startswith("Kernel.__call__") else entry


def test_every_name_and_parameter_is_in_the_reference():
    listed = dict(entries())
    members = {entry.partition("(")[0]: spans for entry, spans in listed.items()}

    def is_listed(entry):
        name, call, _ = entry.partition("(")
        if call:
            return entry in listed or name in LISTED_BY_FIELD
        owner, _, member = name.rpartition(".")
        return name in members or member in members.get(DESCRIBED_UNDER.get(owner, owner), ())

    assert [entry for entry in public() if not is_listed(entry)] == []


def test_the_reference_has_nothing_else():
    known = set(public())
    assert [entry for entry, _ in entries() if entry not in known] == []


def test_every_name_for_plugins_is_on_their_page():
    names = set(re.findall(r"unigpu\.backend\.(\w+)", "\n".join(SNAPSHOT)))
    assert {name for name in names if f"`{name}`" not in page("backends.md")} == set()


def test_every_flag_is_on_a_page():
    text = page("command-line.md") + page("matrix.md")
    flags = {flag for line in SNAPSHOT if line[0] == "$" for flag in line.split()[3:]}
    assert {flag for flag in flags if not re.search(rf"[` \[]{flag}\b", text)} == set()
