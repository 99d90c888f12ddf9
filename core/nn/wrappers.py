"""Models that hold another model and change how it is called."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from core.nn.activations import Activation
from core.nn.filters import Buffer
from core.nn.model import Design, Forward, Inputs, Model, apply_model
from core.nn.units import Hidden, Layer


class Wrapper(Model):
    """The base class of a model that holds another and changes how it is called.

    It forwards the attributes of the network that it holds. A method applies it in `Method.shape`
    by `around`, and a subclass's `__init__` builds the network from `self.inside(design)`.

    Attributes:
        wrapped: The class of the network, which `around` sets.
        network: The network.
    """

    wrapped: ClassVar[type[Model]]

    network: Model

    @classmethod
    def around(cls, design: Design) -> Design:
        """Wraps a design's model in this class.

        Args:
            design: The design of the network.

        Returns:
            The design that builds the wrapper.
        """
        return dataclasses.replace(design, model=_subclass(cls, design.model))

    @classmethod
    def inside(cls, design: Design) -> Design:
        """Undoes `around`.

        Args:
            design: The design of the wrapper.

        Returns:
            The design that builds the network.
        """
        # The head is scaled once, when the wrapper is built.
        initializer = dataclasses.replace(design.initializer, head_scale=1.0)
        return dataclasses.replace(design, model=cls.wrapped, initializer=initializer)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "network":
            raise AttributeError(name)
        return getattr(self.network, name)

    def hidden(self) -> tuple[Hidden, ...]:
        return self.network.hidden()

    def output_layers(self) -> tuple[Layer, ...]:
        return self.network.output_layers()

    def frozen_copies(self) -> tuple[Model, ...]:
        """Returns the copies of the network that add to the outputs, with None for shared arrays.

        What a shift does to the network before a task is done to these too.
        """
        return ()


@functools.cache
def _subclass(wrapper: type[Wrapper], model: type[Model]) -> type[Model]:
    members = {
        "wrapped": model,
        "default_widths": model.default_widths,
        "integer_inputs": model.integer_inputs,
        "__init__": wrapper.__init__,
        "__module__": model.__module__,  # A user's model is still checked as a user's.
    }
    metaclass: Any = type(wrapper)
    return metaclass(model.__name__, (wrapper,), members)


class TunedActivation(Wrapper):
    """A wrapper for a network whose nonlinearity takes a hyperparameter, such as a slope.

    The hyperparameter is an untrained array, so configs that differ in it share a compiled program.
    A method calls `using` in `Method.shape`, and `at` in `Method.prepare`.

    Attributes:
        value: The hyperparameter.
        design: The design of the network.
    """

    value: Buffer
    design: Design = eqx.field(static=True)

    def __init__(self, design: Design, *, key: PRNGKeyArray) -> None:
        self.design = self.inside(design)
        self.network, self.value = self.design.build(key=key), Buffer(jnp.zeros(()))

    @classmethod
    def using(cls, function: Callable[..., Array], design: Design) -> Design:
        """Gives a design a nonlinearity with a hyperparameter.

        Args:
            function: The nonlinearity, as `function(z, value, key)`. The random key is None in
                scoring, and when the model is called without a key.
            design: The design of the network.

        Returns:
            The design that builds the wrapper.
        """
        return cls.around(dataclasses.replace(design, activation=Activation((function,))))

    def at(self, value: Float[Array, ""]) -> Self:
        """Sets the nonlinearity's hyperparameter.

        Args:
            value: A scalar.

        Returns:
            The model with that value.
        """
        return eqx.tree_at(lambda model: model.value, self, Buffer(jnp.asarray(value, float)))

    def __call__(self, inputs: Inputs, *, training: bool, key: Any = None) -> Forward:
        function: Any = self.design.activation.branches[0]
        calls = itertools.count()

        def activate(z: Array) -> Array:
            own = jax.random.fold_in(key, next(calls)) if training and key is not None else None
            return function(z, self.value.value, own)

        # A model keeps its activation as a static field, so the arrays move to another structure.
        design = dataclasses.replace(self.design, activation=Activation((activate,)))
        network = design.structure().unflatten(jax.tree.leaves(self.network))
        forward = apply_model(network, inputs, training=training, key=key)
        after = jax.tree.structure(self.network).unflatten(jax.tree.leaves(forward.model))
        return forward._replace(model=eqx.tree_at(lambda model: model.network, self, after))
