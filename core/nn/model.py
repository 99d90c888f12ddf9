"""What the engine asks of a model, and the design from which one is built."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeVar

import equinox as eqx
import jax
from jaxtyping import Array, Float, PRNGKeyArray

from core.errors import InputError
from core.nn.activations import RELU, Activation
from core.nn.initializers import Initializer, lecun_normal
from core.nn.layers import Conv, Dense
from core.nn.norms import BatchNorm, LayerNorm, Statistics
from core.nn.units import Hidden, Layer

Tree = TypeVar("Tree")


class Forward(NamedTuple):
    """One pass through a model.

    Attributes:
        outputs: Logits, or a regression's predictions.
        activations: One array for each entry of `Model.hidden`, channels last.
        model: The model with the running statistics that the pass leaves.
        features: What the output layer reads, if that is not the last of the activations.
    """

    outputs: Float[Array, "batch outputs"]
    activations: tuple[Float[Array, "batch ... channels"], ...]
    model: "Model"
    features: Float[Array, "batch features"] | None = None


class Model(eqx.Module):
    """A network that maps a batch. What is no array or function is a static field."""

    default_widths: ClassVar[tuple[int, ...]] = ()

    @abc.abstractmethod
    def __init__(self, design: "Design", *, key: PRNGKeyArray) -> None: ...

    @abc.abstractmethod
    def __call__(self, inputs: Float[Array, "batch ..."], *, training: bool) -> Forward: ...

    @abc.abstractmethod
    def hidden(self) -> tuple[Hidden, ...]:
        """The layers of units that a method may reset, from input to output.

        It only picks out attributes, so it works as well on gradients and optimiser moments.
        """


@dataclasses.dataclass(frozen=True)
class Design:
    """All that is static about a model. A method shapes the model by changing its design.

    Attributes:
        model: The class to build.
        input_shape: (height, width, channels), or (features,).
        outputs: The number of classes, or of predicted values.
        widths: The units of each hidden layer; in a ResNet, the filters of each stage.
        activation: The nonlinearity of hidden units.
        layer_norm: Whether a layer norm stands before each nonlinearity.
        initializer: Draws each layer's weight and bias.
        stem: The kernel size of a ResNet's first convolution: 7 (with a max-pool) or 3.
        native_convolutions: See `Conv`.
    """

    model: type[Model]
    input_shape: tuple[int, ...]
    outputs: int
    widths: tuple[int, ...]
    activation: Activation = RELU
    layer_norm: bool = False
    initializer: Initializer = lecun_normal
    stem: int = 7
    native_convolutions: bool = False

    def build(self, *, key: PRNGKeyArray) -> Model:
        """A newly initialised model."""
        return jax.tree_util.tree_map_with_path(self._as_leaf, self.model(self, key=key))

    def _as_leaf(self, path: Any, leaf: Any) -> Any:
        if eqx.is_inexact_array(leaf):
            return leaf
        if callable(leaf):
            return _Function(leaf)
        raise InputError(
            f"{self.model.__name__}{jax.tree_util.keystr(path)} is neither an array of floats nor "
            "a function, so it cannot be trained. Declare it with eqx.field(static=True)."
        )

    def dense(self, inputs: int, outputs: int, *, key: PRNGKeyArray) -> Dense:
        """A newly initialised dense layer."""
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
        """A newly initialised convolution."""
        weight, offsets = self.initializer(key, (outputs, inputs, size, size))
        return Conv(weight, offsets if bias else None, stride, padding, self.native_convolutions)

    def norm(self, channels: int) -> LayerNorm | None:
        """The layer norm to put before a nonlinearity, if this design has them."""
        return LayerNorm(channels) if self.layer_norm else None

    @property
    def outline(self) -> Model:
        """The model with shapes in place of arrays."""
        return _outline(self, jax.dtypes.canonicalize_dtype(float))

    @property
    def parameter_count(self) -> int:
        """How many numbers the optimiser trains."""
        return sum(leaf.size for leaf in jax.tree.leaves(parameters(self.outline)))


class _Function(eqx.Module):
    """Keeps a function, such as the activation of `eqx.nn.MLP`, out of a model's leaves."""

    function: Callable[..., Any] = eqx.field(static=True)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)


@functools.cache
def _outline(design: Design, _float: Any) -> Model:
    return jax.eval_shape(lambda: design.build(key=jax.random.key(0)))


def parameters(model: Tree) -> Tree:
    """The model with None for its running statistics: what the optimiser sees."""
    return _without(model, Statistics)


def weights(model: Tree) -> Tree:
    """The model with None for all that belongs to a norm: what penalties see."""
    return _without(model, (BatchNorm, LayerNorm, eqx.nn.LayerNorm, eqx.nn.GroupNorm))


def map_layers(edit: Callable[[Layer], Any], model: Tree) -> Tree:
    """Replaces each dense and convolutional layer of a model with what `edit` makes of it."""

    def is_layer(node: Any) -> bool:
        return isinstance(node, Dense | Conv | eqx.nn.Linear | eqx.nn.Conv)

    return jax.tree.map(
        lambda node: edit(node) if is_layer(node) else node, model, is_leaf=is_layer
    )


def _without(tree: Tree, kinds: type | tuple[type, ...]) -> Tree:
    def blank(node: Any) -> Any:
        return jax.tree.map(lambda _: None, node) if isinstance(node, kinds) else node

    return jax.tree.map(blank, tree, is_leaf=lambda node: isinstance(node, kinds))
