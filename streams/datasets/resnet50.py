"""A frozen ImageNet ResNet-50 (He et al., 2016, with the stride on the 3x3 convolution)."""

from collections.abc import Mapping

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

_DEPTHS = (3, 4, 6, 3)
_NORM_EPSILON = 1e-5

Maps = Float[Array, "n height width channels"]


class Convolution(eqx.Module):
    """A convolution with its batch norm folded in."""

    kernel: Float[Array, "size size inputs outputs"]
    bias: Float[Array, "1 1 1 outputs"]
    stride: int = eqx.field(static=True)

    def __init__(
        self, weights: Mapping[str, np.ndarray], names: tuple[str, str], stride: int
    ) -> None:
        convolution, norm = names

        def read(name: str) -> np.ndarray:
            if name not in weights:
                raise ValueError(f"it has no tensor {name}")
            return weights[name].astype(np.float32)

        kernel = read(f"{convolution}.weight").transpose(2, 3, 1, 0)
        scale = read(f"{norm}.weight") / np.sqrt(read(f"{norm}.running_var") + _NORM_EPSILON)
        bias = read(f"{norm}.bias") - scale * read(f"{norm}.running_mean")
        self.kernel = jax.device_put(kernel * scale)
        self.bias = jax.device_put(bias.reshape(1, 1, 1, -1))
        self.stride = stride

    def __call__(self, x: Maps) -> Maps:
        padding = self.kernel.shape[0] // 2
        return self.bias + jax.lax.conv_general_dilated(
            x,
            self.kernel,
            window_strides=(self.stride, self.stride),
            padding=[(padding, padding)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            # The features are stored as data, so an accelerator must not round them to 16 bits.
            precision="highest",
        )


class Bottleneck(eqx.Module):
    """Three convolutions beside a shortcut."""

    narrow: Convolution
    spatial: Convolution
    widen: Convolution
    shortcut: Convolution | None

    def __init__(self, weights: Mapping[str, np.ndarray], stage: int, index: int) -> None:
        if _from_transformers(weights):
            block = f"encoder.stages.{stage}.layers.{index}"
            layers = [f"{block}.{layer}" for layer in ("layer.0", "layer.1", "layer.2", "shortcut")]
            names = [(f"{layer}.convolution", f"{layer}.normalization") for layer in layers]
        else:
            block = f"layer{stage + 1}.{index}"
            names = [(f"{block}.conv{layer}", f"{block}.bn{layer}") for layer in (1, 2, 3)]
            names.append((f"{block}.downsample.0", f"{block}.downsample.1"))
        stride = 2 if stage > 0 and index == 0 else 1
        self.narrow = Convolution(weights, names[0], 1)
        self.spatial = Convolution(weights, names[1], stride)
        self.widen = Convolution(weights, names[2], 1)
        self.shortcut = Convolution(weights, names[3], stride) if index == 0 else None

    def __call__(self, x: Maps) -> Maps:
        residual = self.widen(jax.nn.relu(self.spatial(jax.nn.relu(self.narrow(x)))))
        return jax.nn.relu(residual + (x if self.shortcut is None else self.shortcut(x)))


class ResNet50(eqx.Module):
    """From tensors named as torchvision and timm name them, or as Transformers does."""

    stem: Convolution
    blocks: list[Bottleneck]

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        weights = {name.removeprefix("resnet."): tensor for name, tensor in weights.items()}
        # A deeper network has every tensor of this one, and would be read without complaint.
        if any(name.startswith(("layer3.6.", "encoder.stages.2.layers.6.")) for name in weights):
            raise ValueError("it holds a deeper network")
        stem = ("conv1", "bn1")
        if _from_transformers(weights):
            stem = ("embedder.embedder.convolution", "embedder.embedder.normalization")
        self.stem = Convolution(weights, stem, 2)
        self.blocks = [
            Bottleneck(weights, stage, index)
            for stage, depth in enumerate(_DEPTHS)
            for index in range(depth)
        ]

    @eqx.filter_jit
    def __call__(self, images: UInt8[np.ndarray, "n height width 3"]) -> Float[Array, "n features"]:
        """The pooled features of images scaled to ±1, as Elsayed and Mahmood (2024) scale them."""
        x = jax.nn.relu(self.stem((jnp.asarray(images, jnp.float32) / 255 - 0.5) / 0.5))
        padding = [(0, 0), (1, 1), (1, 1), (0, 0)]
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)
        for block in self.blocks:
            x = block(x)
        return x.mean(axis=(1, 2))


def _from_transformers(weights: Mapping[str, np.ndarray]) -> bool:
    return "embedder.embedder.convolution.weight" in weights
