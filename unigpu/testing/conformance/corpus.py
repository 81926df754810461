"""What the tests of the corpus share: kernels in the styles found in the wild, left unchanged."""

import warnings

import numpy as np

import unigpu
from unigpu.testing.conformance.support import KERNELS, Guarded


class Corpus:
    """One file of the corpus, compiled for a device."""

    def __init__(self, device, file_name, *templates):
        self._device = device
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", unigpu.PortabilityWarning)
            self.module = device.compile(KERNELS / "corpus" / file_name, kernels=templates)

    def run(self, name, *arguments, **launch):
        """Launches on guarded copies of the NumPy arguments, and copies them back in place."""
        copies = {id(a): Guarded(self._device, a) for a in arguments if isinstance(a, np.ndarray)}
        self.module[name](
            *(copies[id(a)].array if id(a) in copies else a for a in arguments), **launch
        )
        for argument in arguments:
            if id(argument) in copies:
                argument[...] = copies[id(argument)].read()


def normal(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def bfloat16_bits(x):
    """The bits of float32 values cut to bfloat16, and what they are then worth."""
    bits = x.view(np.uint32) >> 16
    return bits.astype(np.uint16), (bits << 16).view(np.float32)
