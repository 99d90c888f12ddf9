"""Streaming elastic weight consolidation, after Kirkpatrick et al. (2017)."""

import jax.numpy as jnp
import optax

from methods.averages import moving_average
from methods.consolidation import Consolidation


class StreamingEWC(Consolidation):
    """Streaming elastic weight consolidation, after Kirkpatrick et al. (2017).

    With E a bias-corrected moving average:

        w = w - lr (g + kappa Ω (w - E[w])),    Ω = E[g²]

    Attributes:
        lr: The learning rate.
        kappa: The strength of the pull towards the weights' average.
        beta_weight: The decay of the weights' average.
        beta_importance: The decay of the average in the importance Ω.
    """

    def importance(self) -> optax.GradientTransformation:
        squared = optax.stateless_with_tree_map(lambda g, _: jnp.square(g))
        return optax.chain(squared, moving_average(self.beta_importance))
