"""The manual's code runs, and its links lead somewhere.

A page's `python` blocks are one program. A block marked `python needs=cupy,torch` joins it only
where those libraries and an NVIDIA GPU are, and one marked `python notest` never does.
"""

import importlib.util
import os
import re
from pathlib import Path

import pytest

import unigpu

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^```python(?P<mark>[^\n]*)\n(?P<code>.*?)^```$", re.MULTILINE | re.DOTALL)


def program(text, *, on_gpu=False):
    """A page's blocks in order, each at its own line number, so that a traceback shows it."""
    code = ""
    for block in BLOCK.finditer(text):
        if not block["mark"] or (on_gpu and block["mark"].startswith(" needs=")):
            code += "\n" * (text.count("\n", 0, block.start("code")) - code.count("\n"))
            code += block["code"]
    return code


def needs(page):
    return ",".join(re.findall(r"^```python needs=(.*)", page.read_text(), re.MULTILINE))


def name(page):
    return str(page.relative_to(ROOT))


def run(project, code, backend):
    project.write("page.py", code)
    start = project.pytest if re.search(r"^def test_", code, re.MULTILINE) else project.python
    result = start("page.py", UNIGPU_BACKEND=backend)
    assert result.returncode == 0, result.stdout + result.stderr


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not anchor or not target.exists():
        return target.exists()
    prose = re.sub(r"(?s)```.*?```", "", target.read_text().lower())
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_blocks_keep_their_line_numbers():
    kinds = {"python": "a", "python notest": "b", "python needs=cupy": "c", "sh": "d"}
    page = "".join(f"```{kind}\n{code}\n```\n" for kind, code in kinds.items())
    assert program(page) == "\na\n"
    assert program(page, on_gpu=True) == "\na\n" + "\n" * 5 + "c\n"


def test_no_block_escapes_by_a_misspelt_mark():
    marks = {block["mark"] for page in PAGES for block in BLOCK.finditer(page.read_text())}
    assert [m for m in marks if not re.fullmatch(r"| notest| needs=[\w,]+", m)] == []


@pytest.mark.parametrize("page", [p for p in PAGES if program(p.read_text())], ids=name)
def test_code_blocks_run(project, page):
    run(project, program(page.read_text()), "cpu")


@pytest.mark.parametrize("page", [p for p in PAGES if needs(p)], ids=name)
def test_code_blocks_run_beside_gpu_libraries(project, page):
    if missing := sorted({n for n in needs(page).split(",") if not importlib.util.find_spec(n)}):
        pytest.skip(f"needs {', '.join(missing)}")
    if (probe := unigpu.probe()["cuda"]).state == "absent":
        pytest.skip(f"needs an NVIDIA GPU: {probe.reason}")
    project.environment["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
    run(project, program(page.read_text(), on_gpu=True), "cuda")


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose)
    assert [link for link in links if not leads_somewhere(page, link)] == []
