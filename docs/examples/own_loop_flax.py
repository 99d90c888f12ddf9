"""CBP in an ordinary Flax training loop, on synthetic tasks. The five marked lines add it.

python docs/examples/own_loop_flax.py
"""

import flax.linen as nn
import jax
import optax

import core
from methods import standalone


class Network(nn.Module):
    @nn.compact
    def __call__(self, x):
        hidden = nn.relu(nn.Dense(32)(x))
        return nn.Dense(1)(hidden), [hidden]  # CBP


params = Network().init(jax.random.key(0), jax.numpy.ones((1, 8)))["params"]

optimizer = optax.adam(1e-2)
units = [core.UnitPaths.find(params, "Dense_0", "Dense_1", layout="in_out")]  # CBP
optimizer = standalone.cbp(optimizer, units, replacement_rate=1e-3, maturity=20)  # CBP
state = optimizer.init(params)


def loss(params, x, y):
    outputs, hidden = Network().apply({"params": params}, x)
    return optax.squared_error(outputs, y).mean(), hidden


@jax.jit
def step(params, state, key, teacher):
    x = jax.random.normal(key, (32, 8))
    (error, hidden), grads = jax.value_and_grad(loss, has_aux=True)(params, x, x @ teacher)  # CBP
    updates, state = optimizer.update(grads, state, params, activations=hidden)  # CBP
    return optax.apply_updates(params, updates), state, error


for task in range(3):
    teacher = jax.random.normal(jax.random.key(task), (8, 1))
    for count in range(200):
        params, state, error = step(params, state, jax.random.key(200 * task + count), teacher)
    print(f"Task {task}: error {error:.3f}, with {state.units_reset} units replaced so far")
