"""The update that all of UPGD's variants share."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PyTree

from core import Model, map_units
from methods.upgd import utility

Scalar = float | Float[Array, ""]


class UPGDState(NamedTuple):
    """The steps taken, the uncorrected average utility, and the state of the direction."""

    count: Int[Array, ""]  # pyright: ignore[reportIncompatibleMethodOverride]
    utility: PyTree
    direction: optax.OptState


@dataclasses.dataclass(frozen=True, kw_only=True)
class GatedDescent:
    """UPGD's update: the noise, and the gradient too if `protecting`, is scaled by a gate 1 - Ū.

    Ū is the utility, scaled to (0, 1): see `upgd_w`.

    Attributes:
        feature: Whether utility belongs to hidden units, which needs a `Model`.
        local: Whether it is scaled by each row's norm, and not by the network's maximum η.
        corrected_maximum: Whether η is taken after the bias correction.
        direction: Turns the gradient into the direction of descent. Utility uses the gradient.
        step_factor: Multiplies the step, but not the weight decay.
    """

    lr: optax.ScalarOrSchedule
    sigma: Scalar
    beta_utility: Scalar
    weight_decay: Scalar
    protecting: bool = True
    feature: bool = False
    local: bool = False
    corrected_maximum: bool = False
    direction: optax.GradientTransformation = optax.identity()
    step_factor: Scalar = 1.0

    def init(self, params: Any) -> UPGDState:
        """The state before the first step."""
        trace = optax.tree.zeros_like(utility.of_units(params) if self.feature else params)
        return UPGDState(jnp.zeros((), jnp.int32), trace, self.direction.init(params))

    def update(
        self, updates: Any, state: Any, params: Any = None, **arguments: Any
    ) -> tuple[Any, UPGDState]:
        """Takes standard normal `noise` and, for second order, HesScale's `curvature`."""
        instant = utility.of_weights(params, updates, arguments.get("curvature"))
        if self.feature:
            instant = utility.of_units(instant)
        trace = optax.tree.update_moment(instant, state.utility, self.beta_utility, 1)
        count = jnp.asarray(optax.safe_increment(state.count))
        direction, direction_state = self.direction.update(updates, state.direction, params)
        lr: Any = self.lr(state.count) if callable(self.lr) else self.lr

        def move(w: Array, g: Array, noise: Array, gate: Array | None) -> Array:
            if gate is not None:
                noise = self.sigma * noise
                g = (g + noise) * gate if self.protecting else g + noise * gate
            return -lr * (self.step_factor * g + self.weight_decay * w)

        gates = self._gates(trace, count, params)
        moves = jax.tree.map(move, params, direction, arguments["noise"], gates)
        return moves, UPGDState(count, trace, direction_state)

    def _gates(self, trace: PyTree, count: Int[Array, ""], params: Any) -> PyTree:
        """1 - Ū for each parameter; None for one that is neither gated nor perturbed."""
        beta = jnp.asarray(self.beta_utility, float)
        correction = 1 - beta ** count.astype(beta.dtype)
        if self.local:
            scaled = utility.scaled_locally(trace, correction)
        else:
            scaled = utility.scaled_globally(trace, correction, self.corrected_maximum)
        gates = jax.tree.map(lambda leaf: jax.nn.sigmoid(-leaf), scaled)
        return _on_incoming(gates, params) if self.feature else gates


def _on_incoming(gates: list[Array], params: Model) -> PyTree:
    """Each unit's gate on its incoming weights and its bias, and None on all else."""
    placed = map_units(
        lambda leaf, gate, part, _: gate if part in ("incoming", "bias") else leaf, params, gates
    )
    return jax.tree.map(lambda old, new: None if new is old else new, params, placed)
