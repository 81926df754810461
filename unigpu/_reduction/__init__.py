"""Reduction operators, their descriptors, and the engine that also copies between layouts."""

from unigpu._reduction.copying import copy
from unigpu._reduction.descriptor import RedOpDesc
from unigpu._reduction.operator import ReductionOp, reduction
from unigpu._reduction.registration import register_reduction
from unigpu._runtime.strided import install_engine

install_engine(copy)

__all__ = ["RedOpDesc", "ReductionOp", "reduction", "register_reduction"]
