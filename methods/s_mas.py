"""Streaming memory-aware synapses, after Aljundi et al. (2018)."""

import jax.numpy as jnp
import optax

from methods.averages import moving_average
from methods.consolidation import Consolidation


class StreamingMAS(Consolidation):
    """Streaming memory-aware synapses, after Aljundi et al. (2018).

    With E a bias-corrected moving average:

        w = w - lr (g + kappa Ω (w - E[w])),    Ω = E[|g|]

    Attributes:
        lr: The learning rate.
        kappa: The strength of the pull towards the weights' average.
        beta_weight: The decay of the weights' average.
        beta_importance: The decay of the average in the importance Ω.
    """

    def importance(self) -> optax.GradientTransformation:
        magnitude = optax.stateless_with_tree_map(lambda g, _: jnp.abs(g))
        return optax.chain(magnitude, moving_average(self.beta_importance))
