"""Deep Fourier features (Lewandowski et al., 2024)."""

import dataclasses

import jax.numpy as jnp

from core import Activation, Design, Method


class Fourier(Method):
    """Deep Fourier features (Lewandowski et al., 2024).

    It replaces the activation by `h = [sin z, cos z]`, which doubles the next layer's fan-in.
    """

    def shape(self, design: Design) -> Design:
        return dataclasses.replace(design, activation=Activation((jnp.sin, jnp.cos)))
