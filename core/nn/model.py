"""What the engine asks of a model, how one is built, and the one way in which it is called."""

import abc
import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, Shaped

from core.errors import InputError
from core.nn.activations import RELU, Activation
from core.nn.filters import Buffer, parameters
from core.nn.initializers import Initializer, lecun_normal
from core.nn.layers import Conv, Dense
from core.nn.norms import LayerNorm
from core.nn.units import Hidden, Layer
from core.objectives import Objective

Inputs = Shaped[Array, "batch ..."]
"""A batch of inputs, shaped `[batch, *input_shape]`, with channels last."""


class Forward(NamedTuple):
    """The result of calling a model.

    Attributes:
        outputs: Logits, or a regression's predictions: one row for each target.
        activations: One array for each entry of `Model.hidden`, channels last.
        model: The model with its updated running statistics; without any, the model itself.
        features: What the output layer reads, if that is not the last of the activations.
    """

    outputs: Float[Array, "batch ... outputs"]
    activations: tuple[Float[Array, "batch ... channels"], ...]
    model: "Model"
    features: Float[Array, "batch ... features"] | None = None


class Model(eqx.Module):
    """The base class of a network that maps a whole batch. Its fields may be any Equinox modules.

    Define `__init__(self, design, *, key)`, which builds the network from a `Design`, `__call__`
    and `hidden`. Arrays of floats are trained, unless they lie in a `Buffer` or are running
    statistics. Equinox's layers are put in inference mode when `training` is false.

    Attributes:
        default_widths: What `design.widths` is when the launch has no `widths=`.
        default_activation: What `design.activation` is, unless a method sets another than ReLU.
        integer_inputs: Whether the inputs are tokens, which then arrive as int32 and unscaled.

    Example:
        ```python
        import math
        import jax
        import core

        class Small(core.Model):
            default_widths = (64,)

            layer: core.Dense
            head: core.Dense

            def __init__(self, design, *, key):
                keys, width = jax.random.split(key), design.widths[0]
                self.layer = design.dense(math.prod(design.input_shape), width, key=keys[0])
                self.head = design.dense(width, design.outputs, key=keys[1])

            def __call__(self, inputs, *, training):
                h = jax.nn.relu(self.layer(inputs.reshape(len(inputs), -1)))
                return core.Forward(self.head(h), activations=(h,), model=self)

            def hidden(self):
                return (core.Hidden(self.layer, (self.head,)),)

        assert core.Design(Small, input_shape=(4,), outputs=2, widths=(3,)).parameter_count == 23
        ```
    """

    default_widths: ClassVar[tuple[int, ...]] = ()
    default_activation: ClassVar[Activation] = RELU
    integer_inputs: ClassVar[bool] = False

    @abc.abstractmethod
    def __init__(self, design: "Design", *, key: PRNGKeyArray) -> None: ...

    @abc.abstractmethod
    def __call__(self, inputs: Inputs, *, training: bool) -> Forward:
        """Makes a forward pass.

        For dropout, add an argument `key`. It gets a key that depends on the seed and the step.

        Args:
            inputs: A batch, shaped `[batch, *design.input_shape]`.
            training: Whether the pass is for training, rather than scoring.

        Returns:
            The outputs, the hidden activations and the model with updated running statistics.
        """

    @abc.abstractmethod
    def hidden(self) -> tuple[Hidden, ...]:
        """Declares the layers of hidden units that a method may reset.

        It must only pick out attributes, since it is also called on gradients and moments.

        Returns:
            One `Hidden` for each layer, from input to output. The tuple may be empty.
        """

    @classmethod
    def check_objective(cls, objective: Objective) -> None:
        """Checks, before training, that the model suits an objective. By default all pass.

        Args:
            objective: The setting's loss.

        Raises:
            InputError: The objective would misread the model's outputs.
        """

    def output_layers(self) -> tuple[Layer, ...]:
        """Returns the model's head: the layers that give its outputs. By default it names none."""
        return ()


@dataclasses.dataclass(frozen=True)
class Design:
    """The sizes and choices from which a model is built. A method may change them in `shape`.

    Attributes:
        model: The class to build.
        input_shape: (height, width, channels), (features,), or for text (tokens,).
        outputs: The number of classes, or of predicted values.
        widths: The units of each hidden layer; in a ResNet, the filters of each stage.
        activation: The nonlinearity of hidden units.
        layer_norm: Whether a layer norm stands before each nonlinearity.
        initializer: Draws each layer's weight and bias.
        stem: The kernel size of a ResNet's first convolution: 7 (with a max-pool) or 3.
        vocabulary: For a model with `integer_inputs`, the data's largest token plus one.
        heads: The attention heads in each block of a GPT. None leaves them to the model.
    """

    model: type[Model]
    input_shape: tuple[int, ...]
    outputs: int
    widths: tuple[int, ...]
    activation: Activation = RELU
    layer_norm: bool = False
    initializer: Initializer = lecun_normal
    stem: int = 7
    vocabulary: int | None = None
    heads: int | None = None

    def __post_init__(self) -> None:
        if self.activation == RELU:
            object.__setattr__(self, "activation", getattr(self.model, "default_activation", RELU))

    def build(self, *, key: PRNGKeyArray) -> Model:
        """Initialises a model.

        Args:
            key: The random key for the weights.

        Returns:
            The model, all of whose leaves are arrays. A model with leaves other than arrays of
                floats and functions comes inside a `Partitioned`.
        """
        # A lambda in `__init__` would otherwise give each new model a structure of its own.
        return jax.tree.structure(self.outline).unflatten(jax.tree.leaves(_build(self, key)))

    def structure(self) -> Any:
        """Returns the model's tree structure. Unlike `outline`, it is not cached."""
        return jax.tree.structure(jax.eval_shape(lambda: _build(self, jax.random.key(0))))

    def require_images(self, name: str, least: int = 1) -> None:
        """Checks that the inputs are images.

        Args:
            name: The model's name, for the message.
            least: The smallest height and width that the model accepts.

        Raises:
            InputError: The inputs are not images, or are too small.
        """
        if len(self.input_shape) != 3:
            raise InputError(f"model={name} needs images, not feature vectors. Use model=mlp.")
        height, width, _ = self.input_shape
        if min(height, width) < least:
            raise InputError(
                f"model={name} needs images of at least {least}x{least}, and these are "
                f"{height}x{width}. Use pool=1 if they are pooled, or model=mlp."
            )

    def dense(self, inputs: int, outputs: int, *, key: PRNGKeyArray) -> Dense:
        """Makes a dense layer with the design's initialiser.

        Args:
            inputs: The number of input features.
            outputs: The number of output features.
            key: The random key for the weights.

        Returns:
            The layer.
        """
        return Dense(*self.initializer(key, (outputs, inputs)))

    def conv(
        self,
        inputs: int,
        outputs: int,
        size: int,
        *,
        stride: int = 1,
        padding: int = 0,
        bias: bool = True,
        key: PRNGKeyArray,
    ) -> Conv:
        """Makes a convolution with the design's initialiser.

        Args:
            inputs: The number of input channels.
            outputs: The number of output channels.
            size: The kernel's height and width.
            stride: The stride along both axes.
            padding: The pixels of zeros that are added on each side.
            bias: Whether the layer has a bias.
            key: The random key for the weights.

        Returns:
            The layer.
        """
        weight, offsets = self.initializer(key, (outputs, inputs, size, size))
        return Conv(weight, offsets if bias else None, stride, padding)

    def norm(self, channels: int) -> LayerNorm | None:
        """Makes the layer norm that goes before a nonlinearity.

        Args:
            channels: The number of units that it normalises over.

        Returns:
            The norm, or None if `layer_norm` is false.
        """
        return LayerNorm(channels) if self.layer_norm else None

    @property
    def outline(self) -> Model:
        """The model with shapes in place of arrays."""
        return _outline(self, jax.dtypes.canonicalize_dtype(float))

    @property
    def parameter_count(self) -> int:
        """How many numbers the optimiser trains."""
        return sum(leaf.size for leaf in jax.tree.leaves(parameters(self.outline)))


class Partitioned(Model):
    """A wrapper in which methods get a model with untrainable leaves, such as dropout's rate.

    Those leaves are set aside, so that `jax.tree.map`, `scan` and checkpoints meet arrays only. The
    wrapper forwards the model's attributes and methods, and `combined` unwraps it.

    Attributes:
        floats: The model with None for all but its arrays of floats.
        integers: The model's other arrays, as a list in a `Buffer`.
        constants: The tree structure of all but the floats, and its leaves with None for each
            array.
    """

    floats: Model
    integers: Buffer
    constants: tuple[Any, tuple[Any, ...]] = eqx.field(static=True)

    def __init__(self, model: Model, constants: Any = None) -> None:
        self.floats, rest = eqx.partition(model, eqx.is_inexact_array)
        leaves, structure = jax.tree.flatten(rest)
        arrays, others = eqx.partition(leaves, eqx.is_array)
        self.integers = Buffer(jax.tree.leaves(arrays))
        self.constants = constants or (structure, tuple(others))

    def __call__(self, inputs: Inputs, *, training: bool, key: Any = None) -> Forward:
        if key is None and training and _takes_key(type(self.floats)):
            raise InputError(
                f"{type(self.floats).__name__} needs a key in training mode. In a method or a "
                "measure, call it as step.forward(model)."
            )
        key = jax.random.key(0) if key is None else key
        return apply_model(self, inputs, training=training, key=key)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("floats", "integers", "constants"):
            raise AttributeError(name)
        part, whole = getattr(self.floats, name), getattr(combined(self), name)
        # Where it is complete, the stored node itself, which `eqx.tree_at` finds by identity.
        return part if jax.tree.structure(part) == jax.tree.structure(whole) else whole

    def hidden(self) -> tuple[Hidden, ...]:
        return combined(self).hidden()

    def output_layers(self) -> tuple[Layer, ...]:
        return combined(self).output_layers()


def combined(model: Model) -> Model:
    """Unwraps a `Partitioned` model.

    Args:
        model: Any model.

    Returns:
        The model as an instance of its own class. A model that is not partitioned is unchanged.
    """
    if not isinstance(model, Partitioned):
        return model
    (structure, others), integers = model.constants, iter(model.integers.value)
    rest = structure.unflatten(next(integers) if leaf is None else leaf for leaf in others)
    return eqx.combine(rest, model.floats)


def apply_model(model: Model, inputs: Inputs, *, training: bool, key: PRNGKeyArray) -> Forward:
    """Makes a forward pass of any model. In a method's hook, `Step.forward` supplies the key.

    Args:
        model: The model, which may be a `Partitioned`.
        inputs: A batch.
        training: Whether the model runs in training mode.
        key: Passed on if the model's `__call__` has an argument `key`.

    Returns:
        The outputs, the hidden activations and the model with updated running statistics.

    Raises:
        InputError: A partitioned model returns something other than a `Forward`.
    """
    own: Any = combined(model)
    keywords = {"key": key} if _takes_key(type(own)) else {}
    if not isinstance(model, Partitioned):
        return own(inputs, training=training, **keywords)
    own = own if training else eqx.nn.inference_mode(own)
    forward = own(inputs, training=training, **keywords)
    if not isinstance(forward, Forward):
        raise InputError(f"{type(own).__name__} must return a core.Forward.")
    return forward._replace(model=Partitioned(forward.model, model.constants))


@functools.cache
def _takes_key(cls: type) -> bool:
    return "key" in inspect.signature(cls.__call__).parameters


class _Function(eqx.Module):
    """Keeps a function, such as the activation of `eqx.nn.MLP`, out of a model's leaves."""

    function: Callable[..., Any] = eqx.field(static=True)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "function":
            raise AttributeError(name)
        return getattr(self.function, name)  # Such as an `Activation`'s copies.


def _head_weights(model: Model) -> list[Array]:
    return [layer.weight for layer in model.output_layers()]


def _build(design: Design, key: PRNGKeyArray) -> Model:
    model = design.model(design, key=key)
    if (scale := design.initializer.head_scale) != 1:
        model = eqx.tree_at(_head_weights, model, replace_fn=lambda weight: scale * weight)
    for path, leaf in jax.tree.leaves_with_path(model):
        if eqx.is_array(leaf) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            raise InputError(
                f"{design.model.__name__}{jax.tree_util.keystr(path)} is a random key, which every "
                "step would reuse. Remove it, and give __call__ an argument `key`."
            )
    if not all(eqx.is_inexact_array(leaf) or callable(leaf) for leaf in jax.tree.leaves(model)):
        return Partitioned(model)
    # Functions alone need no partition: the model keeps its class, and its paths in checkpoints.
    return jax.tree.map(lambda leaf: _Function(leaf) if callable(leaf) else leaf, model)


@functools.cache
def _outline(design: Design, _float: Any) -> Model:
    return jax.eval_shape(lambda: _build(design, jax.random.key(0)))
