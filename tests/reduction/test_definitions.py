"""Defining operators, which needs no device."""

import dataclasses
import pickle
import re

import numpy as np
import pytest

import unigpu
from unigpu._operators import plain_statements
from unigpu.testing.conformance.reduction_support import UFUNCS

VALID = {"lhs": np.int32, "identity": 0, "apply": "lhs += rhs;"}


def test_a_built_in_is_one_object_with_a_name_and_an_identity():
    op = unigpu.reduction("and", np.uint64)
    assert op is unigpu.reduction("and", "u8", rhs=np.uint64)
    assert (op.name, op.lhs, op.rhs, op.identity) == ("and_uint64", "u8", "u8", 2**64 - 1)
    mixed = unigpu.reduction("min", np.float64, rhs=np.float32)
    assert (mixed.name, mixed.identity) == ("min_float64_float32", np.inf)
    assert mixed.id != op.id


@pytest.mark.parametrize(
    ("arguments", "rhs", "error", "message"),
    [
        (("mean", "f4"), None, ValueError, "'mean'; try sum"),
        ((np.add, "f4"), None, TypeError, "named by a str"),
        (("xor", "f4"), None, TypeError, "no meaning for float32"),
        (("diff", bool), None, TypeError, "no meaning for bool"),
        (("sum", "i4"), "f4", TypeError, "cannot be stored in int32"),
        (("sum", "f8"), "c8", TypeError, "cannot be stored in float64"),
        (("sum", ">f4"), None, TypeError, "byte order"),
        (("sum", "M8[s]"), None, TypeError, "do not support dtype datetime64"),
        (("sum", None), None, TypeError, "not None"),
    ],
)
def test_a_meaningless_built_in_is_refused(arguments, rhs, error, message):
    with pytest.raises(error, match=message):
        unigpu.reduction(*arguments, rhs=rhs)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"name": "two words"}, ValueError, "C\\+\\+ identifier"),
        ({"rhs": np.int8}, TypeError, "fold= must be given"),
        ({"apply": " "}, ValueError, "apply is empty"),
        ({"fold": np.add}, TypeError, "fold must be C\\+\\+ text"),
        ({"identity": 0.5}, TypeError, "identity must be an integer"),
        ({"identity": 2**31}, OverflowError, "out of range for int32"),
        ({"lhs": "f4", "identity": None}, TypeError, "identity must be a value"),
        ({"lhs": "f4,f4", "identity": (1, 2, 3)}, TypeError, "no value of"),
        ({"lhs": [("a b", "f4")]}, TypeError, "field name 'a b'"),
        ({"lhs": [("lat", "f4"), ("long", "f4")]}, TypeError, "'long' .* keyword"),
        ({"lhs": "f4,i4", "identity": (0, 0.5)}, TypeError, "identity.f1 must be an integer"),
        ({"lhs": [("v", "u1", 2)], "identity": (np.array([0, 256]),)}, OverflowError, "v is 256"),
        ({"lhs": "f4,f4", "identity": (None, 0)}, TypeError, "identity.f0 must be a value"),
        (
            {"lhs": "f4,f4", "identity": np.zeros((), [("f1", "f4"), ("f0", "f4")])},
            TypeError,
            "identity has the fields",
        ),
        ({"data": {1: 2}}, TypeError, "the name 1 in data"),
        ({"lhs": ("f4", 3)}, TypeError, "make it a field"),
        ({"data": {"table": np.zeros(1000)}}, ValueError, "8000 bytes; the limit is 2048"),
        ({"data": {"label": "text"}}, TypeError, "do not support dtype"),
    ],
)
def test_a_faulty_operator_is_refused(change, error, message):
    with pytest.raises(error, match=message):
        unigpu.ReductionOp(**{"name": "faulty"} | VALID | change)


def test_an_operator_can_be_sent_to_another_process():
    op = unigpu.ReductionOp("shifted", **VALID | {"apply": "lhs += data.by;"}, data={"by": 7})
    device = unigpu.device("cpu")
    values = device.zeros(3, np.int32)
    pickle.loads(pickle.dumps(op)).apply(values, 0)
    assert values.to_numpy().tolist() == [7, 7, 7]


def test_a_pickle_holds_only_the_public_call_as_it_was_made():
    built_in = unigpu.reduction("sum", "f8", rhs="f4")
    assert pickle.loads(pickle.dumps(built_in)) is built_in
    table = np.int32([2, 3])
    op = unigpu.ReductionOp("kept", **VALID, data={"table": table})
    table[:] = 0
    assert b"#include" not in pickle.dumps(op)
    assert pickle.loads(pickle.dumps(op))._source() == op._source()


@pytest.mark.parametrize(
    ("dtype", "identity", "apply", "folds_first"),
    [
        ("f4", 0, "lhs += rhs;", True),
        ("i4", 1, "lhs *= rhs", True),
        ("i8", -(2**63), "lhs = max(lhs, rhs);", True),
        ("f4,u1", (np.inf, 255), "lhs.f0 = fminf(lhs.f0, rhs.f0);\n lhs.f1 &= rhs.f1;", True),
        ("i4", 2**31 - 1, "if (lhs > rhs) lhs = rhs;", True),
        ("f4", np.inf, "if (lhs > rhs) lhs = rhs;", False),
        ("i8", 0, "lhs = max(lhs, rhs);", False),
        ("f4", 1, "lhs *= rhs;", False),
        ("f4", 0, "lhs -= rhs;", False),
        ("f4", 0, "lhs += 1;", False),
        ("f4", 0, "lhs += rhs; lhs += rhs;", False),
        ("f4,f4", 0, "lhs.f0 += rhs.f1;", False),
        ("f4,i4", 0, "if (rhs.f0 > lhs.f0) lhs = rhs;", False),  # A NaN would hide later values.
    ],
)
def test_only_a_plain_apply_is_taken_for_a_fold_unasked(dtype, identity, apply, folds_first):
    arguments = {"lhs": dtype, "identity": identity, "apply": apply}
    assert bool(unigpu.ReductionOp("op", **arguments)._definition.prefolded) == folds_first
    assert unigpu.ReductionOp("op", **arguments, fold=apply)._definition.prefolded


def test_an_overloaded_operator_is_not_taken_for_a_fold():
    preamble = "__device__ void operator|=(LHS& a, RHS b) { a += b * b; }"
    op = unigpu.ReductionOp("op", lhs="c8", identity=0, apply="lhs |= rhs;", preamble=preamble)
    assert not op._definition.prefolded


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        ({}, ["Sum"]),
        ({"apply": "lhs = lhs - rhs"}, ["Diff"]),
        ({"apply": "lhs = rhs - lhs"}, []),
        ({"apply": "lhs *= rhs"}, []),
        ({"apply": "lhs = max(rhs, lhs);"}, ["Max"]),
        ({"apply": "lhs = fmaxf(lhs, rhs);"}, []),
        ({"apply": "lhs = max(lhs, rhs);", "preamble": "__device__ int max(int, int);"}, []),
        ({"apply": "lhs += R;", "preamble": "constexpr int R = 1;"}, []),
        ({"preamble": "#define rhs (2 * rhs)"}, []),
        ({"lhs": "f8", "rhs": "f4", "fold": ";"}, ["Sum"]),
        ({"lhs": "f4", "rhs": "f8", "fold": ";"}, []),
        ({"lhs": "i2"}, []),
        ({"lhs": "f4", "apply": "lhs = lhs < rhs ? rhs : lhs;"}, []),
        (
            {"lhs": "2f4,u4", "apply": "lhs.f0[1] = fminf(lhs.f0[1], rhs.f0[1]); lhs.f1 |= rhs.f1"},
            ["Other", "Or"],
        ),
        ({"lhs": "2f4,u4", "apply": "lhs.f0[1] += rhs.f0[0];"}, []),
        ({"lhs": "i4,i4", "apply": "lhs.f0 += rhs.f0; lhs.f1 += lhs.f0;"}, []),
    ],
)
def test_only_a_plain_apply_gets_instructions(change, kinds):
    source = unigpu.ReductionOp("op", **VALID | change)._definition.apply.source
    (line,) = re.findall(r"struct UnigpuApply.*", source)
    assert re.findall(r"Kind::k(\w+)", line) == kinds


def test_each_plain_form_computes_the_operation_that_it_is_taken_for():
    forms = [
        form.replace("L", "lhs").replace("R", "rhs")
        for form in plain_statements._FORMS
        if "f" not in form.removeprefix("if")
    ]
    body = "".join(f"lhs = pair[0]; {form}; *out++ = lhs;" for form in forms)
    source = f"__global__ void k(const int* pair, int* out) {{ int lhs, rhs = pair[1]; {body} }}"
    device = unigpu.device("cpu")
    names = [plain_statements.parse(form, np.dtype(np.int32), "")[0].operation for form in forms]
    for pair in ([-6, 13], [13, -6]):
        out = device.empty(len(forms), np.int32)
        device.compile(source)["k"](device.asarray(pair, np.int32), out, grid=1, block=1)
        assert out.to_numpy().tolist() == [UFUNCS[name](*pair) for name in names]


def test_a_preamble_includes_headers_where_it_says():
    preamble = "#if 0\n#include <absent.h>\n#else\n#include <cstdint>\n#endif\n"
    op = unigpu.ReductionOp("includes", **VALID, preamble=preamble + "std::int8_t x = missing;")
    with pytest.raises(unigpu.CompileError, match=r"includes\.preamble:6:.*missing") as caught:
        unigpu.compile("", target="cpu", reductions=[op])
    assert str(caught.value).count("error") == 1


def test_the_statements_see_the_names_of_the_preamble():
    op = unigpu.ReductionOp(
        "names",
        **VALID | {"apply": "run(lhs, Data{rhs});"},
        preamble="struct Data { int n; }; __device__ void run(int& sum, Data d) { sum += d.n; }",
    )
    values = unigpu.device("cpu").zeros(1, np.int32)
    op.apply(values, 4)
    assert values.to_numpy() == 4


def test_operators_that_differ_in_their_data_keep_their_own():
    device = unigpu.device("cpu")
    values = device.zeros(2, np.int32)
    for index, by in enumerate([[2, 3], [5, 7]]):
        code = "lhs += data.by[0] * data.by[1];"
        unigpu.ReductionOp("by", **VALID | {"apply": code}, data={"by": by}).apply(values[index], 0)
    assert values.to_numpy().tolist() == [6, 35]


def test_a_kernel_of_another_device_cannot_be_registered():
    op = unigpu.ReductionOp("adds", **VALID)
    desc = op.descriptor(unigpu.device("cpu"))
    with pytest.raises(ValueError, match=r"apply_excl of adds .* a kernel of .*cpu"):
        unigpu.register_reduction([dataclasses.replace(desc, device=unigpu.device("cpu+warp64"))])
    with pytest.raises(dataclasses.FrozenInstanceError):
        desc.apply_excl = None
