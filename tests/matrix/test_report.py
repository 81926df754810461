"""The stored format, merging, and the two ways to show a report."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unigpu.testing import _report
from unigpu.testing._items import with_column, without_column
from unigpu.testing._page import to_html
from unigpu.testing._report import ColumnReport, Result, from_json, load, merge, to_json
from unigpu.testing._table import to_text

# Written for the first release. Every later one must open it, so it is never regenerated.
SAMPLE = Path(__file__).with_name("report-version-1.json")
MARKUP = "</pre></td><script>document.title=1</script><img src=x>\"'&amp;$verdict"


def ran(name, outcome="passed", **fields):
    return ColumnReport(name, results={"a.py::test": Result(outcome)}, **fields)


def test_the_first_format_still_opens():
    report = load(SAMPLE)
    assert [(c.name, c.state, c.compile_only, c.failed) for c in report] == [
        ("hip", "absent", False, False),
        ("cpu", "ran", False, False),
        ("cpu+warp64", "ran", False, True),
        ("cuda:sm_80", "ran", True, False),
    ]
    assert from_json(to_json(report)) == report
    shown = to_text(report, verbose=True).split("\n\n")
    assert shown.pop(-2).endswith("--backends=cpu+check+warp64")
    assert "\n\n".join(shown) == SAMPLE.with_suffix(".txt").read_text()


def test_nothing_of_the_first_format_is_lost_or_renamed():
    def check(old, new):
        if isinstance(old, dict | list):
            for key in old if isinstance(old, dict) else range(max(len(old), len(new))):
                check(old[key], new[key])
        else:
            assert new == old

    report = load(SAMPLE)
    check(json.loads(SAMPLE.read_text()), json.loads(to_json(report)))
    assert [(c.cupy, c.warnings, c.allowed) for c in report] == [("", [], {})] * 4


def test_a_file_in_which_nothing_failed_has_one_row():
    text = to_text(load(SAMPLE))
    assert re.search(r"\ntest_scale.py +absent +pass 2 +pass 1, skip 1 +compiled 2\n", text)
    assert "\n  test_scale " not in text
    assert "\ntest_warps.py\n  test_warp_sum " in text


def test_findings_come_first_and_whole_however_many_tests_fail(monkeypatch):
    monkeypatch.setattr(_report, "MAX_REPORT_BYTES", 500_000)
    findings = [f"race {i} " + "x" * 30_000 for i in range(12)]
    results = {f"a.py::t{i}": Result("failed", 0, f[:20_000], [f]) for i, f in enumerate(findings)}
    report = from_json(to_json([ColumnReport("cpu+check", results=results)]))
    assert len(report[0].results["a.py::t0"].log) < 1000
    text, page = to_text(report), to_html(report)
    for i, finding in enumerate(findings):
        assert text.index(f"{finding}\n  in a.py::t{i} on cpu+check") < text.index("---- a.py")
        assert page.index(finding) < page.index("<table>")


def test_one_error_in_several_columns_is_shown_once():
    def column(name, error):
        log = f"a.py:1: in t\nE   KeyError: 1\n\nDuring that:\nE   {error}\nE     on {name}"
        return ColumnReport(
            name, results={f"a.py::t{i}": Result("failed", 0, log) for i in range(6)}
        )

    text = to_text(
        [column("cuda", "Same"), column("hip", "Same"), column("toy", "Other: \nE\nE  why")]
    )
    assert text.count("---- a.py::t0 on cuda, hip ----") == 1
    assert "\n  a.py::t5 on toy: Other: why\n" in text


def test_a_rare_error_gets_a_log_and_a_wrong_answer_points_to_the_finding():
    results = {f"a.py::t{i}": Result("failed", 0, "E   Common") for i in range(20)}
    results["a.py::racy"] = Result("failed", 0, "E   Rare")
    checked = {"a.py::racy": Result("failed", 0, "E   CheckError", ["a race"])}
    text = to_text(
        [ColumnReport("cpu", results=results), ColumnReport("cpu+check", results=checked)]
    )
    assert "---- a.py::racy on cpu ----\nE   Rare\nThe checker found a bug in this test" in text
    assert text.count("The checker found") == 1


@pytest.mark.parametrize(
    ("columns", "suggested"),
    [
        ("cpu! cpu+warp64!", "cpu+check"),
        ("cpu cpu+warp64! cpu+check", "cpu+check+warp64"),
        ("cpu! cpu+warp64! cpu+check!", None),
        ("cpu! cpu+check", None),
        ("cuda! cpu", None),
    ],
)
def test_a_failure_on_plain_cpu_suggests_the_checker(columns, suggested):
    report = [ran(c.rstrip("!"), "failed" if "!" in c else "passed") for c in columns.split()]
    for text in to_text(report), to_html(report):
        assert re.findall(r"--backends=([\w+,]+)", text) == ([suggested] if suggested else [])


def test_fields_that_later_releases_add_are_ignored():
    data = json.loads(SAMPLE.read_text())
    data["new"] = data["columns"][0]["new"] = 1
    assert from_json(json.dumps(data)) == load(SAMPLE)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "not valid JSON"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[]", "not written by `unigpu matrix --json`"),
        (b'{"format": "unigpu-matrix", "version": 2}', "version 2.*Upgrade unigpu"),
        (b'{"format": "unigpu-matrix", "version": 1, "columns": []}', "1 to 256 columns"),
        (b'{"format": "unigpu-matrix", "version": 1, "columns": [3]}', "'name' is missing"),
    ],
    ids=range(7),
)
def test_other_files_are_refused_by_name(tmp_path, contents, message):
    (tmp_path / "x.json").write_bytes(contents)
    with pytest.raises(ValueError, match=f"x.json: .*{message}"):
        load(tmp_path / "x.json")


def test_a_file_above_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(ValueError, match="above the limit of 256 MiB"):
        load(tmp_path / "huge.json")


def test_logs_give_way_so_that_a_saved_report_opens(tmp_path, monkeypatch):
    monkeypatch.setattr(_report, "MAX_REPORT_BYTES", 10_000)
    results = {f"test_{i}": Result("failed", 0, "start" + "x" * 5000 + "end") for i in range(10)}
    (tmp_path / "r.json").write_text(to_json([ColumnReport("cpu", results=results)]))
    logs = [result.log for result in load(tmp_path / "r.json")[0].results.values()]
    assert [(log[:5], log[-3:]) for log in logs] == [("start", "end")] * 10


def slots(value):
    """Every place in parsed JSON, as a container and a key."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


@given(
    st.data(),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
        max_leaves=3,
    ),
)
def test_a_damaged_report_is_refused_or_can_be_shown(draws, damage):
    data = json.loads(to_json([*load(SAMPLE), *report_of("text")]))
    places = list(slots(data))
    container, key = places[draws.draw(st.integers(0, len(places) - 1))]
    container[key] = damage
    try:
        report = from_json(json.dumps(data))
    except ValueError:
        return
    assert from_json(to_json(report)) == report
    assert to_text(report).encode()
    assert to_html(report).encode()


def test_merging_fills_absences_and_hides_no_failure():
    absent = {name: ColumnReport(name, state="absent") for name in ("cuda", "hip", "toy")}
    nvidia = [ran("cuda"), absent["hip"], absent["toy"], ran("cpu", "failed", host="a")]
    amd = [absent["cuda"], ran("hip"), ColumnReport("toy", state="absent", host="b"), ran("cpu")]
    merged = merge([nvidia, amd, nvidia])
    assert merged == [nvidia[0], amd[1], absent["toy"], nvidia[3], amd[3]]
    assert to_text(merged).endswith("FAILED in cpu #1\n")


def test_skips_are_never_called_a_pass():
    report = [ran("cpu", "skipped"), ran("cuda:sm_80", "compiled", compile_only=True)]
    assert to_text(report).endswith("No test ran\n")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.ids, self.text = [], [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]
        self.ids += [value for name, value in attributes if name == "id"]

    def handle_data(self, data):
        self.text += data


def report_of(text):
    results = {f"{text}::{text}[{n}]": Result(n, 0, text, [text]) for n in ("failed", "skipped")}
    fields = ("reason", "device", "target", "host", "started", "unigpu_version", "cupy")
    texts = dict.fromkeys(fields, text) | {"warnings": [text], "allowed": {text: 2}}
    return [ColumnReport(text, state="broken", results=results, **texts)]


def test_names_and_logs_stay_text_on_the_page():
    page, plain = Page(to_html(report_of(MARKUP))), Page(to_html(report_of("PLAIN")))
    assert page.tags == plain.tags
    assert page.text == plain.text.replace("PLAIN", MARKUP)


def test_the_page_links_only_to_itself():
    text = to_html(load(SAMPLE))
    page = Page(text)
    assert page.links
    assert set(page.links) <= {f"#{name}" for name in page.ids}
    assert not {"script", "link", "img"} & set(page.tags)
    assert "url(" not in text


def test_a_report_cannot_drive_the_terminal():
    text = to_text(report_of("\x1b[2J\r\udc80"))
    assert "\\x1b[2J\\r\\udc80" in text
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("nodeid", "row"),
    [
        ("cpu/a.py::test_cpu[cpu]", "cpu/a.py::test_cpu"),
        ("a[1].py::C::t[cpu-1-x]", "a[1].py::C::t[1-x]"),
        ("a.py::t[cpu-cpu]", "a.py::t[cpu]"),
        ("a.py::t[cpux-cpu]", "a.py::t[cpux]"),
        ("a.py::t[1-cpu-[2]]", "a.py::t[1-[2]]"),
        ("a.py::t[cpu+warp64]", None),
        ("a.py::t", None),
    ],
)
def test_a_row_is_a_test_without_its_column(nodeid, row):
    assert without_column(nodeid, "cpu") == row
    assert row is None or without_column(with_column(row, "cpu"), "cpu") == row
