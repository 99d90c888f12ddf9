"""Streaming elastic weight consolidation, after Kirkpatrick et al. (2017)."""

import jax.numpy as jnp
import optax

from methods.averages import moving_average
from methods.consolidation import Consolidation


class StreamingEWC(Consolidation):
    """Pulls each weight towards its moving average, with importance Ω = E[g²]."""

    def importance(self) -> optax.GradientTransformation:
        squared = optax.stateless_with_tree_map(lambda g, _: jnp.square(g))
        return optax.chain(squared, moving_average(self.beta_importance))
