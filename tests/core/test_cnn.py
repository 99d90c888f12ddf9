"""The small CNN. The reference files check its arithmetic."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from core import Design, InputError, map_units
from core.nn.models import CNN
from methods.crelu import CRELU

CIFAR = Design(CNN, (32, 32, 3), 10, CNN.default_widths)


def test_it_has_the_published_size():
    assert CIFAR.parameter_count == 456 + 2_416 + 48_120 + 10_164 + 850


def test_a_unit_without_outgoing_weights_has_no_effect():
    design = Design(CNN, (20, 20, 1), 3, (2, 3, 4), activation=CRELU)
    generator = np.random.default_rng(0)
    inputs = jnp.asarray(generator.normal(size=(2, 20, 20, 1)))
    model = jax.tree.map(
        lambda leaf: jnp.asarray(generator.normal(0, 0.2, leaf.shape)), design.outline
    )

    @jax.jit
    def forward(shift):
        def edit(leaf, chosen, part, _):
            edited = {"outgoing": 0 * leaf, "bias": leaf + shift}.get(part, leaf)
            return jnp.where(chosen, edited, leaf)

        chosen = [jnp.arange(units.size) == 1 for units in model.hidden()]
        return map_units(edit, model, chosen)(inputs, training=True)

    plain, shifted = forward(0.0), forward(5.0)
    assert [h.shape[-1] for h in plain.activations] == [2, 3, 8]
    for before, after in zip(plain.activations, shifted.activations, strict=True):
        assert (before[..., 1] != after[..., 1]).all()
    np.testing.assert_array_equal(plain.outputs, shifted.outputs)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"input_shape": (2048,)}, "needs images"),
        ({"input_shape": (15, 32, 1)}, "at least 16x16"),
        ({"widths": (6, 16)}, "at least one of dense units"),
    ],
)
def test_what_does_not_fit_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        _ = dataclasses.replace(CIFAR, **changes).outline
