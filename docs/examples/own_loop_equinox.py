"""CBP in an ordinary Equinox training loop, on synthetic tasks. The five marked lines add it.

python docs/examples/own_loop_equinox.py
"""

import equinox as eqx
import jax
import optax

import core
from methods import standalone

model = eqx.nn.MLP(8, 1, width_size=32, depth=1, key=jax.random.key(0))
params, static = eqx.partition(model, eqx.is_array)

optimizer = optax.adam(1e-2)
units = [core.UnitPaths.find(params, "layers/0", "layers/1", layout="out_in")]  # CBP
optimizer = standalone.cbp(optimizer, units, replacement_rate=1e-3, maturity=20)  # CBP
state = optimizer.init(params)


def loss(params, x, y):
    first, last = eqx.combine(params, static).layers
    hidden = jax.nn.relu(jax.vmap(first)(x))
    error = optax.squared_error(jax.vmap(last)(hidden), y).mean()
    return error, [hidden]  # CBP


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
