"""What the streaming forms of EWC, MAS, SI and RWalk share (Elsayed and Mahmood, 2024)."""

import abc
from typing import Any, ClassVar

import jax
import optax
from jaxtyping import Array, Float

from core import AVERAGES_WEIGHTS, Method, searched
from methods.averages import moving_average
from methods.grid import BETAS, KAPPAS, LEARNING_RATES


class Consolidation(Method):
    """The base class of methods that pull important weights towards their moving average.

        w = w - lr (g + kappa Ω (w - E[w]))

    A stream has no task boundaries to take a snapshot at, so the average takes the snapshot's
    place. Subclasses define the importance Ω.

    Attributes:
        lr: The learning rate.
        kappa: The strength of the pull.
        beta_weight: The decay of the weights' moving average.
        beta_importance: The decay of the moving averages inside Ω.
    """

    roles: ClassVar = (AVERAGES_WEIGHTS,)

    lr: Float[Array, ""] = searched(*LEARNING_RATES, at_least=0)
    kappa: Float[Array, ""] = searched(*KAPPAS, at_least=0)
    beta_weight: Float[Array, ""] = searched(*BETAS, at_least=0, below=1)
    beta_importance: Float[Array, ""] = searched(*BETAS, at_least=0, below=1)

    @abc.abstractmethod
    def importance(self) -> optax.GradientTransformation:
        """Returns the transformation that turns gradients into the importance Ω."""

    def optimizer(self) -> optax.GradientTransformation:
        average, importance = moving_average(self.beta_weight), self.importance()

        def init(params: Any) -> Any:
            return average.init(params), importance.init(params)

        def move(g: Array, omega: Array, w: Array, past: Array) -> Array:
            return -self.lr * (g + self.kappa * omega * (w - past))

        def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
            past, average_state = average.update(params, state[0])
            omega, importance_state = importance.update(updates, state[1], params)
            moves = jax.tree.map(move, updates, omega, params, past)
            return moves, (average_state, importance_state)

        return optax.GradientTransformation(init, update)
