"""Streaming synaptic intelligence, after Zenke et al. (2017)."""

from typing import Any

import jax
import optax
from jaxtyping import Array, Float

from core import option
from methods.averages import moving_average
from methods.consolidation import Consolidation


class StreamingSI(Consolidation):
    """Streaming synaptic intelligence, after Zenke et al. (2017).

    A weight's importance Ω is how much its moves have lowered the loss. E is a bias-corrected
    moving average, and Δ the previous step's w (0 at first, as in the authors' code) minus this w:

        w = w - lr (g + kappa Ω (w - E[w])),    Ω = E[g Δ] / (E[Δ]² + damping)

    Attributes:
        lr: The learning rate.
        kappa: The strength of the pull towards the weights' average.
        beta_weight: The decay of the weights' average.
        beta_importance: The decay of the averages in Ω.
        damping: Keeps the denominator of Ω above 0.
    """

    damping: Float[Array, ""] = option(1e-3, at_least=0)

    def importance(self) -> optax.GradientTransformation:
        average = moving_average(self.beta_importance)

        def init(params: Any) -> Any:
            return optax.tree.zeros_like(params), average.init((params, params))

        def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
            previous, averages = state
            change = optax.tree.sub(previous, params)
            means: Any
            means, averages = average.update((optax.tree.mul(updates, change), change), averages)
            omega = jax.tree.map(lambda gain, drift: gain / (drift**2 + self.damping), *means)
            return omega, (params, averages)

        return optax.GradientTransformation(init, update)
