"""Concatenated ReLU (Abbas et al., 2023)."""

import dataclasses
import functools

import jax
from jaxtyping import Array

from core import Activation, Design, Method


def _negative_part(z: Array) -> Array:
    return jax.nn.relu(-z)


CRELU = Activation((jax.nn.relu, _negative_part))


class CReLU(Method):
    """Concatenated ReLU (Abbas et al., 2023), under which no unit can die.

    It replaces ReLU by `h = [relu(z), relu(-z)]`, which doubles the next layer's fan-in.
    """

    def shape(self, design: Design) -> Design:
        return dataclasses.replace(design, activation=CRELU)


class MatchedCReLU(Method):
    """`CReLU` on a narrower model, with about as many parameters as the plain model.

    The widths shrink in sixteenths for as long as the model keeps at least the plain model's
    parameter count. That gives the paper's width of 120 for 128, and its 48 filters for 64.
    """

    def shape(self, design: Design) -> Design:
        return _matched(design)


@functools.cache
def _matched(design: Design) -> Design:
    matched = dataclasses.replace(design, activation=CRELU)
    for sixteenths in range(15, 0, -1):
        widths = tuple(max(1, width * sixteenths // 16) for width in design.widths)
        narrower = dataclasses.replace(matched, widths=widths)
        if narrower.parameter_count < design.parameter_count:
            break
        matched = narrower
    return matched
