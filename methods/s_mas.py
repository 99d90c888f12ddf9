"""Streaming memory-aware synapses, after Aljundi et al. (2018)."""

import jax.numpy as jnp
import optax

from methods.averages import moving_average
from methods.consolidation import Consolidation


class StreamingMAS(Consolidation):
    """Pulls each weight towards its moving average, with importance Ω = E[|g|]."""

    def importance(self) -> optax.GradientTransformation:
        magnitude = optax.stateless_with_tree_map(lambda g, _: jnp.abs(g))
        return optax.chain(magnitude, moving_average(self.beta_importance))
