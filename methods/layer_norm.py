"""Layer normalisation (Ba et al., 2016)."""

import dataclasses

from core import Design, Method


class LayerNorm(Method):
    """Puts a layer norm (Ba et al., 2016), with scale and offset, before each nonlinearity."""

    def shape(self, design: Design) -> Design:
        return dataclasses.replace(design, layer_norm=True)
