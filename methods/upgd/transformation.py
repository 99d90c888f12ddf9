"""UPGD as a plain Optax optimiser, for training loops of one's own."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PyTree

from core import device_key
from methods.upgd.rule import GatedDescent, Scalar


def upgd_w(
    learning_rate: optax.ScalarOrSchedule,
    *,
    sigma: Scalar = 1e-3,
    beta_utility: Scalar = 0.999,
    weight_decay: Scalar = 0.0,
    protecting: bool = True,
    local: bool = False,
    corrected_maximum: bool = False,
    seed: int | Array = 0,
) -> optax.GradientTransformationExtraArgs:
    """Makes an Optax optimiser of UPGD with weight decay (Elsayed and Mahmood, 2024).

    It is the first-order, weight-wise variant. U estimates how much the loss would rise without a
    weight. Weights with a high U are protected from change, and the others are perturbed:

        U = β U - (1 - β) g w
        Ū = sigmoid(U / (1 - βᵗ) / |max U|)
        w = (1 - α λ) w - α (g + ξ) (1 - Ū),    ξ ~ N(0, σ²)

    It works on any pytree of floating-point arrays, and its `update` needs `params`. Pass
    `noise=`, a tree of standard normal values, to use them in place of its own draw.

    Args:
        learning_rate: The learning rate α, or a schedule.
        sigma: The noise's standard deviation σ.
        beta_utility: The decay β of the utility's moving average.
        weight_decay: The weight decay λ.
        protecting: If false, 1 - Ū scales the noise alone.
        local: Divides by the norm along each array's last axis, and not by the maximum.
        corrected_maximum: Divides the maximum by 1 - βᵗ too, as the paper's Algorithm 1 does.
            The authors' code does not.
        seed: Fixes the noise, which is a function of the seed and the step.

    Returns:
        An Optax transformation.

    Examples:
        >>> import jax, jax.numpy as jnp, optax
        >>> from methods import upgd_w
        >>> def loss(params):
        ...     return jnp.square(params["w"] - 1).sum()
        >>> params = {"w": jnp.array([3.0, -2.0])}
        >>> optimizer = upgd_w(0.1, sigma=0.001, beta_utility=0.9)
        >>> state = optimizer.init(params)
        >>> @jax.jit
        ... def step(params, state):
        ...     updates, state = optimizer.update(jax.grad(loss)(params), state, params)
        ...     return optax.apply_updates(params, updates), state
        >>> for _ in range(200):
        ...     params, state = step(params, state)
        >>> print(f"{loss(params):.3f}")
        0.000
    """
    rule = GatedDescent(
        lr=learning_rate,
        sigma=sigma,
        beta_utility=beta_utility,
        weight_decay=weight_decay,
        protecting=protecting,
        local=local,
        corrected_maximum=corrected_maximum,
    )

    def update(updates: Any, state: Any, params: Any = None, **arguments: Any) -> tuple[Any, Any]:
        if params is None:
            raise ValueError("upgd_w needs the parameters: call update(gradients, state, params).")
        weights = _widened(params)
        if (noise := arguments.get("noise")) is None:
            noise = optax.tree.random_like(device_key(seed, "noise", state.count), weights)
        moves, state = rule.update(_widened(updates), state, weights, noise=_widened(noise))
        return optax.tree.cast_like(moves, params), state

    return optax.GradientTransformationExtraArgs(lambda params: rule.init(_widened(params)), update)


def _widened(tree: PyTree) -> PyTree:
    """The tree in one type of at least 32 bits: in 16, a slow moving average would stand still."""
    double = any(jnp.result_type(leaf) == jnp.float64 for leaf in jax.tree.leaves(tree))
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, float if double else jnp.float32), tree)
