"""Which elements of a pytree belong to each hidden unit, for any library and weight layout."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, Protocol, TypeVar, get_args

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from core.errors import InputError, unknown
from core.nn.layers import Dense
from core.nn.norms import BatchNorm, LayerNorm
from core.nn.units import Hidden, Norm, PerUnit

Part = Literal["incoming", "bias", "scale", "offset", "mean", "variance", "outgoing"]
Layout = Literal["out_in", "in_out"]
"""The order of a weight's axes: `out_in` as in Equinox, or `in_out` as in Flax."""
Edit = Callable[[Array, Array, Part, int], Array]
Tree = TypeVar("Tree")

_NORM_PARTS: dict[str, Part] = {
    "scale": "scale",
    "weight": "scale",
    "offset": "offset",
    "bias": "offset",
    "mean": "mean",
    "variance": "variance",
    "var": "variance",
}


class HasUnits(Protocol):
    """A model, or a tree of its structure."""

    def hidden(self) -> tuple[Hidden, ...]: ...


@dataclasses.dataclass(frozen=True)
class UnitPaths:
    """Where one layer of hidden units lies in a pytree of parameters. Make it by `find` or `of`.

    Attributes:
        arrays: The path of each array that the units touch, with its part: `incoming`, `bias`,
            `outgoing`, or a norm's `scale`, `offset`, `mean` or `variance`.
        layout: `out_in` for weights shaped `[outputs, inputs, *kernel]`, as in Equinox, where a
            flatten goes channel by channel. `in_out` for `[*kernel, inputs, outputs]`, as in Flax,
            where a flatten goes position by position.
        copies: The nonlinearity's outputs per unit: 2 for CReLU.
    """

    arrays: tuple[tuple[str, Part], ...]
    layout: Layout
    copies: int = 1

    @classmethod
    def find(
        cls,
        params: PyTree,
        producer: str | Sequence[str],
        consumers: str | Sequence[str],
        *,
        layout: Layout,
        norms: str | Sequence[str] = (),
        copies: int = 1,
    ) -> "UnitPaths":
        """Describes the units between layers of any pytree, and checks that their sizes agree.

        A layer is named by its path, with `/` between keys, attributes and indices.

        Args:
            params: The parameters, or their shapes.
            producer: The layer whose outputs the units are, or the paths of its weight and bias.
            consumers: The layers that read the units.
            layout: `out_in` for Equinox's weights, or `in_out` for Flax's.
            norms: The norms between the producer and the nonlinearity.
            copies: The nonlinearity's outputs per unit: 2 for CReLU.

        Returns:
            The description of that one layer of units.

        Raises:
            InputError: A layer is missing or does not fit. The message names it.

        Example:
            ```python
            import jax.numpy as jnp
            import core

            params = {"a": {"kernel": jnp.ones((4, 2))}, "b": {"kernel": jnp.ones((2, 1))}}
            units = core.UnitPaths.find(params, "a", "b", layout="in_out")
            assert units.arrays == (("a/kernel", "incoming"), ("b/kernel", "outgoing"))
            ```
        """
        shapes = _shapes(params)
        inputs, outputs = (1, 0) if layout == "out_in" else (-2, -1)
        weight, biases = find_layer(params, producer, layout)
        size = shapes[weight][outputs]
        arrays: list[tuple[str, Part]] = [(weight, "incoming")]
        if biases:
            arrays.append((biases[0], "bias"))
        for norm in _listed(norms):
            for path in _under(shapes, norm):
                arrays.append((path, _norm_part(path)))
        for path, _ in arrays[1:]:
            if sorted(shapes[path])[::-1] != [size, *[1] * (len(shapes[path]) - 1)]:
                raise InputError(
                    f"{path} has shape {shapes[path]}, but with layout={layout!r} {weight} gives "
                    f"{size} units. Check the layout, and that it belongs to those units."
                )
        if not consumers:
            raise InputError(f"Name the layers that read {weight}. Output units are never reset.")
        for consumer in _listed(consumers):
            path, _ = find_layer(params, consumer, layout)
            read, given = shapes[path][inputs], copies * size
            flattened = len(shapes[weight]) > 2 and len(shapes[path]) == 2
            if read % given if flattened else read != given:
                raise InputError(
                    f"{consumer} reads {read} inputs, but with layout={layout!r} and "
                    f"copies={copies} {weight} gives {given}. Check those, and the layers' order."
                )
            arrays.append((path, "outgoing"))
        return cls(tuple(arrays), layout, copies)

    @classmethod
    def of(cls, model: HasUnits) -> tuple["UnitPaths", ...]:
        """Describes the units that a `core.Model` declares in `hidden()`.

        Args:
            model: A model, or a tree of its structure.

        Returns:
            One description for each hidden layer, from input to output.
        """
        if own := getattr(type(model), "unit_paths", None):  # It holds a tree of another library.
            return own(model)
        paths = list(by_path(model))
        numbered = jax.tree.structure(model, is_leaf=_is_none).unflatten(range(len(paths)))
        return tuple(
            cls(tuple((paths[at], part) for at, part in _parts(where)), "out_in", units.copies)
            for where, units in zip(numbered.hidden(), model.hidden(), strict=True)
        )

    def within(self, path: str) -> "UnitPaths":
        """Describes the same units inside a larger tree.

        Args:
            path: Where the larger tree holds the parameters.

        Returns:
            The description with `path` in front of each array's path.
        """
        arrays: Any = tuple((f"{path}/{own}", part) for own, part in self.arrays)
        return dataclasses.replace(self, arrays=arrays)

    def hidden(self, params: PyTree) -> Hidden:
        """Converts the description to a `Hidden`, for the units' number and weight magnitudes.

        Args:
            params: The parameters that the paths refer to.

        Returns:
            A `Hidden` whose layers hold these weights in the layout `out_in`. It lists no norms.

        Raises:
            InputError: The parameters lack one of the arrays.
        """
        leaves = by_path(params)
        for path in {path for path, _ in self.arrays} - leaves.keys():
            raise unknown("array", path, leaves)
        found = [(part, leaves[path]) for path, part in self.arrays]
        incoming = self.out_in(dict(found)["incoming"])
        outgoing = [self.out_in(leaf) for part, leaf in found if part == "outgoing"]
        if self.layout == "in_out":  # `Hidden` takes a flatten to go channel by channel.
            shape = -1, self.copies * len(incoming)
            outgoing = [
                it.reshape(len(it), *shape).mT.reshape(it.shape) if it.ndim == 2 else it
                for it in outgoing
            ]
        layers: Any = [(incoming, dict(found).get("bias")), *((it, None) for it in outgoing)]
        producer, *consumers = (Dense(*layer) for layer in layers)
        return Hidden(producer, tuple(consumers), copies=self.copies)

    def out_in(self, weight: Array) -> Array:
        """Converts a weight to the layout `out_in`.

        Args:
            weight: A weight in this description's layout.

        Returns:
            The weight, shaped `[outputs, inputs, *kernel]`.
        """
        return weight if self.layout == "out_in" else jnp.moveaxis(weight, (-1, -2), (0, 1))

    def align(self, values: PerUnit, leaf: Array, part: Part) -> Array:
        """Shapes one value per unit so that it broadcasts against one of the units' arrays.

        Args:
            values: One value per unit.
            leaf: The array.
            part: The array's part, such as `incoming` or `outgoing`.

        Returns:
            An array that gives each element of `leaf` the value of the unit that it belongs to.
        """
        if part != "outgoing":
            ones = [1] * (leaf.ndim - 1)
            return values.reshape((-1, *ones) if self.layout == "out_in" else (*ones, -1))
        ones, size = [1] * (leaf.ndim - 2), len(values)
        if self.layout == "in_out":
            return jnp.tile(values, leaf.shape[-2] // size).reshape(*ones, -1, 1)
        positions = leaf.shape[1] // (self.copies * size)
        by_input = jnp.broadcast_to(values[None, :, None], (self.copies, size, positions))
        return by_input.reshape(1, -1, *ones)


def map_units(edit: Edit, tree: Tree, values: Sequence[PerUnit]) -> Tree:
    """Edits each array of a model-shaped tree that touches a hidden unit, from input to output.

    Args:
        edit: Called as `edit(array, values, part, layer)`, and returns the new array. `values` is
            shaped to broadcast against the array, `part` is as in `UnitPaths.arrays`, and `layer`
            is the index of the units' layer.
        tree: A model, or its gradients or moments.
        values: One value per unit, for each hidden layer.

    Returns:
        The edited tree. A weight between two hidden layers is edited once for each.
    """
    model: Any = tree
    return edit_units(edit, tree, values, UnitPaths.of(model))


def edit_units(
    edit: Edit, tree: Tree, values: Sequence[PerUnit], units: Sequence[UnitPaths]
) -> Tree:
    """`map_units` for any pytree, given where its units lie."""
    leaves = by_path(tree)
    for layer, (where, per_unit) in enumerate(zip(units, values, strict=True)):
        for path, part in where.arrays:
            if path not in leaves:
                raise unknown("array", path, leaves)
            if (leaf := leaves[path]) is not None:
                leaves[path] = edit(leaf, where.align(per_unit, leaf, part), part, layer)
    return from_paths(tree, leaves)


def by_path(tree: PyTree) -> dict[str, Any]:
    """Flattens a pytree into a dictionary. `from_paths` is the inverse.

    Args:
        tree: Any pytree.

    Returns:
        Its leaves and its Nones, by paths such as `layers/0/weight`.
    """
    # Flax NNX boxes each array in an attribute `value`, and unboxes it for the optimiser.
    box = (jax.tree_util.GetAttrKey("value"),)
    return {
        jax.tree_util.keystr(
            path[:-1] if path[-1:] == box else path, simple=True, separator="/"
        ): it
        for path, it in jax.tree.leaves_with_path(tree, is_leaf=_is_none)
    }


def from_paths(like: Tree, leaves: dict[str, Any]) -> Tree:
    """Rebuilds a pytree from the dictionary that `by_path` returned.

    Args:
        like: A tree with the structure to rebuild.
        leaves: What `by_path(like)` returned, with any values replaced. The order must be the same.

    Returns:
        The tree with these leaves.
    """
    return jax.tree.structure(like, is_leaf=_is_none).unflatten(leaves.values())


def _is_none(node: Any) -> bool:
    return node is None


def _parts(units: Hidden) -> Iterator[tuple[Any, Part]]:
    yield units.producer.weight, "incoming"
    yield units.producer.bias, "bias"
    for norm in units.norms:
        if isinstance(norm, BatchNorm | LayerNorm):
            yield norm.scale, "scale"
            yield norm.offset, "offset"
        elif isinstance(norm, Norm):
            yield norm.weight, "scale"
            yield norm.bias, "offset"
        if isinstance(norm, BatchNorm):
            yield norm.statistics.mean, "mean"
            yield norm.statistics.variance, "variance"
    for consumer in units.consumers:
        yield consumer.weight, "outgoing"


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _under(shapes: dict[str, tuple[int, ...]], layer: str) -> list[str]:
    if found := [path for path in shapes if f"{path}/".startswith(f"{layer}/")]:
        return found
    raise unknown("layer", layer, dict.fromkeys(it.rpartition("/")[0] or it for it in shapes))


def _shapes(params: PyTree) -> dict[str, tuple[int, ...]]:
    return {path: it.shape for path, it in by_path(params).items() if hasattr(it, "shape")}


def find_layer(params: PyTree, name: str | Sequence[str], layout: Layout) -> tuple[str, list[str]]:
    """Finds the arrays of a dense or convolutional layer in any pytree.

    Args:
        params: The parameters, or their shapes.
        name: The layer's path, or the paths of its weight and bias.
        layout: `out_in` for Equinox's weights, or `in_out` for Flax's.

    Returns:
        The path of the weight, and a list that holds the path of the bias if there is one.

    Raises:
        InputError: There is no such layer, it is of another kind, or the layout is wrong.
    """
    if layout not in get_args(Layout):
        raise unknown("layout", layout, get_args(Layout))
    shapes, names = _shapes(params), _listed(name)
    paths = [path for name in names for path in _under(shapes, name)]
    *biases, weight = sorted(paths, key=lambda path: len(shapes[path]))
    if len(shapes[weight]) < 2 or len(biases) > 1:
        raise InputError(
            f"{', '.join(names)} is no dense or convolutional layer: it has {', '.join(paths)}. "
            "Name a layer with one weight, and at most one bias."
        )
    if layout == "out_in" and weight.endswith("kernel"):  # Shapes may not show this.
        raise InputError(f'{weight} is named as in Flax, whose weights need layout="in_out".')
    return weight, biases


def _norm_part(path: str) -> Part:
    if (name := path.rpartition("/")[2]) in _NORM_PARTS:
        return _NORM_PARTS[name]
    raise InputError(f"{path} is not an array of a norm, which are named {', '.join(_NORM_PARTS)}.")
