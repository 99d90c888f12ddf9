"""Equivalent ways to write the same computation, and each backend's choice among them.

Any of the choices runs on any backend:

    with tuning.use(tuning.GPU):  # The GPU's programs, on whatever device there is.
        launch.run(...)
"""

import contextlib
import dataclasses
from typing import Any, Literal

import jax
from jaxtyping import Array


@dataclasses.dataclass(frozen=True)
class Tuning:
    """Choices that change the speed of a program, and its results only by rounding.

    Attributes:
        native_windows: Whether convolutions and pooling are XLA's own, rather than gathers
            and matrix products.
        convolutions_in_turn: Whether a device's trials of a convolutional model train one after
            another. Under vmap a convolution is a grouped one, which cuDNN has no backward
            kernels for.
        channels_last: Whether kernels and their moments stay, from step to step, in the layout
            that the convolutions read.
        reorder: How a task's pixels are permuted. `elements` looks each one up, and `rows` moves
            whole rows of the transposed batch; both skip an order that moves nothing. `always`
            looks them up while the batch is gathered, and so needs no branch.
        bare_products: Whether biases and the gradients of penalties are kept out of matrix
            products. cuBLAS would have each written out in full first, and read it back.
        fused_attention: Whether a GPT's attention is one kernel of cuDNN, at `precision=bfloat16`
            on a GPU that has it.
        fuser: Whether the training step is written and compiled for XLA's second, experimental
            fuser of matrix products on a GPU. Only a timing on the device turns this on.
        timed: Whether a long sweep first times its candidates on the device.
    """

    native_windows: bool = False
    convolutions_in_turn: bool = False
    channels_last: bool = False
    reorder: Literal["elements", "rows", "always"] = "elements"
    bare_products: bool = False
    fused_attention: bool = False
    fuser: bool = False
    timed: bool = False

    @property
    def compiler_options(self) -> dict[str, Any]:
        """The options of XLA that these choices need."""
        names = ("xla_gpu_enable_triton_gemm", "xla_gpu_experimental_gemm_fusion_v2")
        return dict.fromkeys(names, True) if self.fuser else {}


CPU = Tuning(channels_last=True)
GPU = Tuning(
    native_windows=True,
    convolutions_in_turn=True,
    channels_last=True,
    reorder="always",
    bare_products=True,
    fused_attention=True,
    timed=True,
)
TPU = Tuning(native_windows=True, convolutions_in_turn=True, reorder="rows", timed=True)
PLAIN = Tuning(native_windows=True)
"""For counts and digests of a program, which must be the same on every machine."""

_chosen: Any = jax.make_user_context(None)  # Unlike a global, it is part of jit's cache key.


def for_platform(platform: str) -> Tuning:
    """Returns the choices for a device's `platform`."""
    return {"cpu": CPU, "tpu": TPU}.get(platform, GPU)


def current() -> Tuning:
    """Returns the choices of the innermost `use`, or else those of JAX's default backend."""
    return _chosen.value or for_platform(jax.default_backend())


def use(tuning: Tuning) -> contextlib.AbstractContextManager[None]:
    """Makes these choices for all that this thread traces inside the block."""
    return _chosen(tuning)


def bare(product: Array) -> Array:
    """Returns a matrix product as it is, and keeps XLA from fusing a later addition into it."""
    return _barrier(product) if current().bare_products and product.ndim == 2 else product


@jax.custom_jvp
def _barrier(product: Array) -> Array:
    return jax.lax.optimization_barrier(product)


# JAX's own rule would put a barrier on the backward pass too, where fusing is wanted.
_barrier.defjvp(lambda primals, tangents: (_barrier(*primals), tangents[0]))
