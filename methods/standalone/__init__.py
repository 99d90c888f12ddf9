"""Methods as Optax transformations, for a training loop of your own and any pytree of parameters.

Most wrap your optimiser. They run the code of the method of the same name, and work under jit,
vmap and scan. Their `update` needs `params`.

Examples:
    >>> import jax.numpy as jnp, optax, core
    >>> from methods import standalone
    >>> params = {"a": {"kernel": jnp.ones((4, 2))}, "b": {"kernel": jnp.ones((2, 1))}}
    >>> units = [core.UnitPaths.find(params, "a", "b", layout="in_out")]
    >>> optimizer = standalone.cbp(optax.sgd(0.0), units, replacement_rate=0.5, maturity=0)
    >>> state, gradients = optimizer.init(params), optax.tree.zeros_like(params)
    >>> hidden = jnp.array([[3.0, 0.1]])  # The second unit does little.
    >>> updates, state = optimizer.update(gradients, state, params, activations=[hidden])
    >>> optax.apply_updates(params, updates)["b"]["kernel"].tolist()
    [[1.0], [0.0]]
"""

from methods.standalone.pytrees import diagnostics
from methods.standalone.transformations import (
    adam,
    cbp,
    hare_tortoise,
    l2_init,
    redo,
    shrink_perturb,
    weight_clipping,
)
from methods.standalone.wrapping import State

__all__ = [
    "State",
    "adam",
    "cbp",
    "diagnostics",
    "hare_tortoise",
    "l2_init",
    "redo",
    "shrink_perturb",
    "weight_clipping",
]
