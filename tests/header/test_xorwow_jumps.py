"""Derives the table of XORWOW's jumps from the generator. Run this file to print its rows."""

import re
from pathlib import Path

import unigpu

HEADER = Path(unigpu.__file__).parent / "include" / "unigpu" / "random" / "xorwow_jumps.h"
WORDS, WORD_BITS = 5, 32
DEGREE = WORDS * WORD_BITS
# An offset has 64 bits, and so has the count of subsequences, which are 2^67 shifts long.
EXPONENTS = range(8, 67 + 64)


def shifted(register):
    """One step of Marsaglia's generator. The oldest word is the lowest of the integer."""
    mask = 2**WORD_BITS - 1
    oldest, newest = register & mask, register >> (DEGREE - WORD_BITS)
    oldest ^= oldest >> 2
    new = (oldest ^ oldest << 1 ^ newest ^ newest << 4) & mask
    return register >> WORD_BITS | new << (DEGREE - WORD_BITS)


def characteristic_polynomial():
    """The first set of successive registers whose XOR is zero. Bit k is the term x^k."""
    basis, register = {}, 1
    for power in range(DEGREE + 1):
        rest, terms = register, 1 << power
        while known := basis.get(rest.bit_length()):
            rest, terms = rest ^ known[0], terms ^ known[1]
        if not rest:
            break
        basis[rest.bit_length()] = rest, terms
        register = shifted(register)
    assert terms.bit_length() == DEGREE + 1, "a lower degree would not hold for every register"
    return terms


def squared(polynomial, modulus):
    square = sum((polynomial >> power & 1) << 2 * power for power in range(DEGREE))
    while square.bit_length() > DEGREE:
        square ^= modulus << (square.bit_length() - 1 - DEGREE)
    return square


def rows():
    modulus, polynomial = characteristic_polynomial(), 0b10
    for exponent in range(EXPONENTS.stop):
        if exponent in EXPONENTS:
            words = (
                sum((polynomial >> (WORDS * bit + word) & 1) << bit for bit in range(WORD_BITS))
                for word in range(WORDS)
            )
            yield "{" + ", ".join(f"{word:#010x}" for word in words) + "}"
        polynomial = squared(polynomial, modulus)


def test_the_table_follows_from_the_generator():
    assert re.findall(r"\{0x[^}]*\}", HEADER.read_text()) == list(rows())


if __name__ == "__main__":
    print(",\n".join(rows()))
