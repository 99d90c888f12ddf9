"""Deep Fourier features (Lewandowski et al., 2024)."""

import dataclasses

import jax.numpy as jnp

from core import Activation, Design, Method


class Fourier(Method):
    """h = [sin z, cos z], wired like CReLU."""

    def shape(self, design: Design) -> Design:
        return dataclasses.replace(design, activation=Activation((jnp.sin, jnp.cos)))
