"""Streaming Riemannian walk, after Chaudhry et al. (2018)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from core import option
from methods.averages import moving_average
from methods.consolidation import Consolidation


class Walk(NamedTuple):
    """The previous weights and the moving averages. Only the paper's rule has the last two."""

    previous: Any
    fisher: Any
    gain: Any = None
    score: Any = None


class StreamingRWalk(Consolidation):
    """Streaming Riemannian walk, after Chaudhry et al. (2018). It joins EWC's importance and SI's.

    E is a bias-corrected moving average, F the uncorrected average of f before this step, and Δ the
    previous step's w (0 at first) minus this step's:

        w = w - lr (g + kappa Ω (w - E[w])),    Ω = E[f] + score
        score = ½ max(0, g Δ / (½ F Δ² + damping))

    Attributes:
        lr: The learning rate.
        kappa: The strength of the pull towards the weights' average.
        beta_weight: The decay of the weights' average.
        beta_importance: The decay of the averages in the importance Ω.
        damping: Keeps the denominator of the score above 0.
        rule: `code` follows the authors' code, where f = w². Under `paper`, f = g², `E[g Δ]`
            replaces g Δ, and half of the previous score is added.
    """

    damping: Float[Array, ""] = option(1e-3, at_least=0)
    rule: str = option("code", "paper")

    def importance(self) -> optax.GradientTransformation:
        average, paper = moving_average(self.beta_importance), self.rule == "paper"

        def init(params: Any) -> Any:
            zeros, empty = optax.tree.zeros_like(params), average.init(params)
            return Walk(zeros, empty, empty, zeros) if paper else Walk(zeros, empty)

        def half_score(gain: Array, fisher: Array, change: Array) -> Array:
            return jnp.maximum(gain / (fisher * change**2 / 2 + self.damping), 0) / 2

        def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
            change = optax.tree.sub(state.previous, params)
            gain = optax.tree.mul(updates, change)
            gain, gains = average.update(gain, state.gain) if paper else (gain, None)
            score = jax.tree.map(half_score, gain, state.fisher.ema, change)
            if paper:
                score = optax.tree.add_scale(score, 0.5, state.score)
            squares = jax.tree.map(jnp.square, updates if paper else params)
            fisher, fishers = average.update(squares, state.fisher)
            walk = Walk(params, fishers, gains, score if paper else None)
            return optax.tree.add(fisher, score), walk

        return optax.GradientTransformation(init, update)
