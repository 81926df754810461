"""The device API of cuRAND and hipRAND gives NVIDIA's numbers.

random_answers.json holds what kernels/random.cu gives with NVIDIA's curand_kernel.h of cuRAND
10.4.5, run on a host and not on a GPU. That header makes integers and uniform numbers alike on
both. For normal numbers it uses other sines and cosines on a GPU, so those have a tolerance.
"""

import functools
import hashlib
import json
import operator
import random
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest

from unigpu.testing.conformance.support import KERNELS, Guarded

pytestmark = pytest.mark.unigpu_requires("compile")

# In the order of the kernels' `enum Call`. Those from word4 on are for Philox alone.
CALLS = """
    skip skip_sequence skip_subsequence word uniform uniform_double
    normal normal2 log_normal log_normal2
    normal_double normal2_double log_normal_double log_normal2_double
    word4 uniform4 uniform2_double uniform4_double
    normal4 log_normal4 normal4_double log_normal4_double
""".split()  # noqa: SIM905
CALLS_OF = {"xorwow": CALLS[: CALLS.index("word4")], "philox": CALLS}

START = np.dtype([("seed", "u8"), ("subsequence", "u8"), ("offset", "u8")])
STEP = np.dtype([("call", "u8"), ("count", "u8"), ("mean", "f8"), ("deviation", "f8")])
FLAGS = [("boxmuller_flag", "i4"), ("boxmuller_flag_double", "i4")]
SPARES = [("boxmuller_extra", "f4"), ("boxmuller_extra_double", "f8")]
COUNTERS = {
    "xorwow": [("d", "u4"), ("v", "u4", 5)],
    "philox": [("ctr", "u4", 4), ("output", "u4", 4), ("key", "u4", 2), ("STATE", "u4")],
}
STATE = {name: np.dtype(fields + FLAGS + SPARES, align=True) for name, fields in COUNTERS.items()}
WALK = {"xorwow": "walk<hiprandState>", "philox": "walk<hiprandStatePhilox4_32_10_t>"}
LARGEST = 2**64 - 1


@functools.cache
def module_for(device):
    return device.compile(KERNELS / "random.cu", kernels=list(WALK.values()))


def walk(device, generator, steps, *, starts=None, states=None):
    """Runs a thread for each row of `steps`. Gives four numbers for each step, and the states."""
    threads, length = steps.shape
    if states is None:
        states = np.full((threads, STATE[generator].itemsize), 1, np.uint8).view(STATE[generator])
    stored, out = Guarded(device, states.ravel()), Guarded(device, np.zeros((threads, length, 4)))
    starts = None if starts is None else device.asarray(np.array(starts, START))
    kernel = module_for(device)[WALK[generator]]
    kernel(starts, stored.array, device.asarray(steps), length, out.array, grid=1, block=threads)
    return out.read(), stored.read()


def steps_of(calls, threads):
    """The same steps for each thread. Every step has a mean and a deviation of its own."""
    steps = [
        (CALLS.index(call), LARGEST, 1 - place / 32, 0.25 + place / 128)
        for place, call in enumerate(calls)
    ]
    return np.array([steps] * threads, STEP)


def chosen_walks(generator):
    # A spare normal number outlives other draws and a skip, but not a draw of the other kind.
    spares = ["normal", "word", "skip", "normal", "normal", "log_normal", "log_normal", "normal"]
    doubles = [call + "_double" * ("normal" in call) for call in spares]
    # With those above, these skips carry Philox's counter into its upper half.
    calls = [*CALLS_OF[generator], *spares, *doubles, "skip", "skip", "word"]
    starts = [(0, 1, 2**34 - 7), (LARGEST, LARGEST, LARGEST)]
    return starts, steps_of(calls, len(starts))


def random_walks(generator):
    """Unlike NumPy's generators, Python's promises the same `random()` in every release."""
    fraction = random.Random(generator).random
    calls = len(CALLS_OF[generator])

    def number():
        return (int(fraction() * 2**32) << 32 | int(fraction() * 2**32)) >> int(fraction() * 64)

    starts = [(number(), number(), number()) for _ in range(64)]
    steps = [[(int(fraction() * calls), number(), 0, 1) for _ in range(32)] for _ in starts]
    return starts, np.array(steps, STEP)


def integers_of(generator, states):
    return np.column_stack([states[name] for name, *_ in COUNTERS[generator] + FLAGS])


def digest_of(generator, steps, out, states):
    """Of all that must have NVIDIA's bits."""
    is_exact = np.array(["normal" not in call for call in CALLS])[steps["call"]]
    numbers = np.concatenate([out[is_exact].ravel(), integers_of(generator, states).ravel()])
    return hashlib.sha256(numbers.astype("<f8").tobytes()).hexdigest()


@pytest.fixture(params=list(STATE))
def generator(request):
    return request.param


@pytest.fixture
def answers(generator):
    return json.loads(Path(__file__).with_name("random_answers.json").read_text())[generator]


def test_the_numbers_that_an_nvidia_gpu_gave(unigpu_device):
    out = unigpu_device.empty((2, 3), np.float64)
    module_for(unigpu_device)["first_numbers"](out, grid=1, block=1)
    xorwow, philox = out.to_numpy().tolist()
    assert xorwow == [624778773, 1867875844, np.float32(0.870710075)]
    assert philox == [546353992, 3665621163, np.float32(0.265648872)]


def test_every_call_with_states_that_python_keeps(unigpu_device, generator, answers):
    starts, steps = chosen_walks(generator)
    half = len(CALLS_OF[generator]) + 1  # A spare normal number is waiting here.
    first, states = walk(unigpu_device, generator, steps[:, :half].copy(), starts=starts)
    second, states = walk(unigpu_device, generator, steps[:, half:].copy(), states=states)
    by_step = np.concatenate([first, second], axis=1).swapaxes(0, 1)
    for got, (call, *expected) in zip(by_step, answers["chosen"], strict=True):
        error = 0 if "normal" not in call else 1e-13 if "double" in call else 1e-5
        width = len(expected[0])
        np.testing.assert_allclose(got[:, :width], expected, rtol=error, atol=error, err_msg=call)
    assert integers_of(generator, states).tolist() == answers["states"]


def test_random_starts_and_orders_of_calls(unigpu_device, generator, answers):
    starts, steps = random_walks(generator)
    out, states = walk(unigpu_device, generator, steps, starts=starts)
    assert digest_of(generator, steps, out, states) == answers["digest_of_random"]


def test_uniform_numbers_exclude_zero_and_include_one(unigpu_device):
    states = np.zeros(3, STATE["philox"])
    states["output"] = [0, 0, 2**32 - 1, 2**32 - 1], [0, 0, 2**21 - 1, 2**32 - 1], [0, 0, 0, 0]
    steps = np.concatenate([steps_of([c], 1) for c in ("uniform4", "uniform2_double", "normal2")])
    out, _ = walk(unigpu_device, "philox", steps, states=states)
    assert out[:2, 0].tolist() == [[2**-33, 2**-33, 1, 1], [2**-54, 1, 0, 0]]
    np.testing.assert_allclose(out[2, 0, :2], [0, np.sqrt(66 * np.log(2))], atol=1e-5)


@pytest.mark.parametrize("constant", [0, 0x9E3779B9])
@pytest.mark.parametrize("bits", [32, 64])
def test_sobol(unigpu_device, bits, constant):
    numbers = np.random.default_rng(bits).integers(0, 2**bits, 128 + bits, f"u{bits // 8}")
    vectors, moves = numbers[128:], numbers[:128].reshape(64, 2)
    moves[0] = 2**bits - 1, 0  # The position wraps round.
    words, reals = Guarded(unigpu_device, moves), Guarded(unigpu_device, np.zeros((64, 6)))
    kernel = module_for(unigpu_device)[f"sobol{bits}"]
    kernel(unigpu_device.asarray(vectors), constant, words.array, reals.array, grid=1, block=64)

    def word_at(position):
        gray = (position := position % 2**bits) ^ position >> 1
        chosen = (int(vector) for bit, vector in enumerate(vectors) if gray >> bit & 1)
        return functools.reduce(operator.xor, chosen, constant)

    def normal(word, kept):
        kept = min(kept, bits)
        lower = min(word, 2**bits - 1 - word)
        size = NormalDist().inv_cdf(((lower >> bits - kept) + 0.5) / 2**kept)
        return size if lower == word else -size

    for (start, skip), got, drawn in zip(moves.tolist(), words.read(), reals.read(), strict=True):
        first, a, b, c, d, e, f = (word_at(start + skip + step) for step in range(1, 8))
        assert got.tolist() == [word_at(start), first]
        assert drawn[0] == np.float32(a >> bits - 32) * np.float32(2**-32) + np.float32(2**-33)
        assert drawn[1] == ((b + 1) / 2**32 if bits == 32 else ((b >> 11) + 0.5) / 2**53)
        floats = [normal(c, 32), np.exp(1 + normal(e, 32) / 2)]
        doubles = [normal(d, 53), np.exp(1 + normal(f, 53) / 2)]
        np.testing.assert_allclose(drawn[2::2], floats, rtol=1e-5, atol=1e-6)
        np.testing.assert_allclose(drawn[3::2], doubles, rtol=1e-13, atol=1e-14)
