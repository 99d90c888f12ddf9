"""Streaming synaptic intelligence, after Zenke et al. (2017)."""

from typing import Any

import jax
import optax
from jaxtyping import Array, Float

from core import option
from methods.averages import moving_average
from methods.consolidation import Consolidation


class StreamingSI(Consolidation):
    """Pulls each weight towards its moving average, by how much its moves have lowered the loss.

    Ω = E[g Δ] / (E[Δ]² + damping), where Δ is the previous step's w minus this step's.

    As in the authors' code, the previous w is 0 at the first step.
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
