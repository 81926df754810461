"""The manual's code runs, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^```python(?P<skip> notest)?\n(?P<code>.*?)^```$", re.MULTILINE | re.DOTALL)


def program(text):
    """A page's blocks in order, each at its own line number, so that a traceback shows it."""
    code = ""
    for block in BLOCK.finditer(text):
        if not block["skip"]:
            code += "\n" * (text.count("\n", 0, block.start("code")) - code.count("\n"))
            code += block["code"]
    return code


def name(page):
    return str(page.relative_to(ROOT))


def test_blocks_keep_their_line_numbers():
    page = "# A\n```python\na\n```\n```python notest\nb\n```\n```sh\nc\n```\n```python\nd\n```\n"
    assert program(page) == "\n\na\n" + "\n" * 8 + "d\n"


@pytest.mark.parametrize("page", [p for p in PAGES if program(p.read_text())], ids=name)
def test_code_blocks_run(project, page):
    code = program(page.read_text())
    project.write("page.py", code)
    run = project.pytest if re.search(r"^def test_", code, re.MULTILINE) else project.python
    result = run("page.py", UNIGPU_BACKEND="cpu")
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], link
