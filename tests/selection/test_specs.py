import pytest
from hypothesis import given
from hypothesis import strategies as st

from unigpu.backend.specs import MAX_SPEC_LENGTH, parse_spec, parse_target

PIECES = ["cuda", "hip", "cpu", "gfx90a", "xnack", "check", ":", "+", "-", ",", " ", "0", "17"]
NEARLY_SPECS = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=8).map("".join)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cuda", [("cuda", None, set())]),
        ("hip:1", [("hip", 1, set())]),
        (" CPU + Warp64 + check ", [("cpu", None, {"warp64", "check"})]),
        ("cuda:10, cpu:0+check", [("cuda", 10, set()), ("cpu", 0, {"check"})]),
    ],
)
def test_specs(text, expected):
    assert list(parse_spec(text)) == expected


@pytest.mark.parametrize(
    "text", ["", ",", "cuda,", "cuda:", "cuda:-1", "cuda:sm_90", "cpu+", "0", "cpu+check:0", "a:٣"]
)
def test_a_malformed_spec_is_quoted_with_the_right_form(text):
    with pytest.raises(ValueError, match=r"is not a device spec. Write BACKEND\[:INDEX\]"):
        parse_spec(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("CUDA:SM_90a", ("cuda", "sm_90a", set())),
        ("cpu+warp64+check", ("cpu", "", {"warp64", "check"})),
        ("hip:gfx90a:sramecc+:xnack-", ("hip", "gfx90a:sramecc+:xnack-", set())),
        ("hip:gfx90a:xnack+", ("hip", "gfx90a:xnack+", set())),
        ("hip:gfx90a:xnack++fast", ("hip", "gfx90a:xnack+", {"fast"})),
        ("hip:gfx9-generic", ("hip", "gfx9-generic", set())),
    ],
)
def test_targets(text, expected):
    assert parse_target(text) == expected


@pytest.mark.parametrize("text", ["", "cuda:", "cuda:sm_80,cuda:sm_90", "hip:../x", "cpu+"])
def test_a_malformed_target(text):
    with pytest.raises(ValueError, match="is not a target"):
        parse_target(text)


@pytest.mark.parametrize("parse", [parse_spec, parse_target])
def test_length_and_type_are_checked(parse):
    with pytest.raises(ValueError, match=f"at most {MAX_SPEC_LENGTH}"):
        parse("cuda:" + "1" * 10**7)
    with pytest.raises(TypeError, match="must be a str"):
        parse(0)


@given(NEARLY_SPECS)
def test_any_spec_is_refused_or_survives_a_round_trip(text):
    try:
        specs = parse_spec(text)
    except ValueError:
        return
    assert parse_spec(",".join(map(str, specs))) == specs


@given(NEARLY_SPECS)
def test_any_target_is_refused_or_survives_a_round_trip(text):
    try:
        target = parse_target(text)
    except ValueError:
        return
    assert parse_target(str(target)) == target
