"""`start=`: the weights that every trial starts from, read and checked against the model."""

import functools
import hashlib
import io
from collections.abc import Mapping

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from etils import epath

from core import Design, Model, nodes_of
from core.errors import InputError
from core.nn.model import combined
from core.nn.named import named_arrays
from core.nn.transformer import CausalAttention
from core.nn.wrappers import Wrapper
from launch.planning.pretrained import Pretrained
from streams.datasets import hub
from streams.datasets.damage import reading

Weights = Mapping[str, np.ndarray]
SUFFIXES = (".eqx", ".npz", ".safetensors")


def read(given: Model | Pretrained | epath.Path, design: Design) -> Weights:
    """Returns a model's arrays, or those in a file, by name and as float32."""
    if isinstance(given, Wrapper) and given.frozen_copies():
        raise InputError(
            "The model in start= has frozen layers beside its network, as after injection. Its "
            "network alone computes something else, so give the model of another method."
        )
    if isinstance(given, Model):  # The number of heads does not show in the shapes of the weights.
        pairs = zip(
            *(nodes_of(CausalAttention, it) for it in (given, design.outline)), strict=False
        )
        for theirs in (theirs.heads for theirs, ours in pairs if theirs.heads != ours.heads):
            raise InputError(f"The model in start= has {theirs} heads. Give heads={theirs}.")
    if isinstance(given, Pretrained):
        arrays = given.arrays(context=design.input_shape[0])
    else:
        arrays = named_arrays(given) if isinstance(given, Model) else _in_file(given, design)
    weights = {}
    for name in sorted(arrays):
        array = np.asarray(arrays[name])
        real = any(jnp.issubdtype(array.dtype, it) for it in (jnp.integer, jnp.floating))
        if not real or not np.isfinite(array.astype(np.float32)).all():
            raise InputError(
                f"The weights in start= have values in {name} that are not finite numbers. Give "
                "those of a network that has not diverged, saved as float32."
            )
        weights[name] = array.astype(np.float32)
    return weights


def digest(weights: Weights) -> str:
    """Returns a hash of the names and values, which does not depend on the file that held them."""
    found = hashlib.sha256()
    for name, array in weights.items():
        found.update(f"{name}{array.shape}".encode() + array.tobytes())
    return found.hexdigest()[:16]


def check_fit(weights: Weights, plain: Design, shaped: Design, method: str) -> None:
    """Refuses weights that do not fit a method's model, and names the layer.

    The head may be missing, and so may arrays that the method adds. Those are initialised as usual.
    """
    own, drawn = named_arrays(shaped.outline), named_arrays(plain.outline)
    head = set(map(id, jax.tree.leaves(plain.outline.output_layers())))
    needed = [name for name, leaf in drawn.items() if name in own and id(leaf) not in head]
    faults = [
        f"{name} has the shape {weights[name].shape}, and the model needs {leaf.shape}"
        for name, leaf in own.items()
        if name in weights and weights[name].shape != leaf.shape
    ]
    faults += [f"they lack {name}" for name in needed if name not in weights]
    faults += [f"they have {name}, and the model does not" for name in weights if name not in own]
    if faults:
        raise InputError(
            f"The weights in start= do not fit the {plain.model.__name__} of {method}: "
            f"{faults[0]}. Give the model=, widths= and data that they were made for, and leave "
            "out methods that change the layers."
        )


def _in_file(path: epath.Path, design: Design) -> Mapping[str, np.ndarray]:
    if path.suffix == ".safetensors":
        hub.require(f"start={path}", "features", "safetensors")
    fix = f"Give a file with the arrays of this {design.model.__name__}, at these widths=."
    with reading(f"start={path}", "weights", fix):
        content = path.read_bytes()
        if path.suffix == ".npz":
            return dict(np.lib.npyio.NpzFile(io.BytesIO(content)))
        if path.suffix == ".eqx":
            return _in_order(io.BytesIO(content), design)
        import safetensors.numpy

        return safetensors.numpy.load(content)


def _in_order(stream: io.BytesIO, design: Design) -> Mapping[str, np.ndarray]:
    """Equinox's files hold no names: the arrays are in the order of the model's leaves."""
    # Leaf by leaf, which leaves it to `check_fit` to name a layer of another shape.
    leaf = functools.partial(eqx.default_deserialise_filter_spec, stream)
    arrays = named_arrays(jax.tree.map(leaf, combined(design.outline)))
    if stream.read(1):
        raise ValueError(f"it goes on after the model's last array, {[*arrays][-1]}")
    return arrays
