"""How far apart colours look, also to colour-blind readers, and the choice of a distinct one."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from matplotlib.colors import to_hex, to_rgb

DISTINCT = 0.07
"""The distance in Oklab from which two thin lines can be told apart. Black to white is 1."""

# Normal vision, then protanopia, deuteranopia and tritanopia after Machado et al. (2009).
_VISIONS = np.array(
    [
        np.eye(3),
        [[0.1523, 1.0526, -0.2049], [0.1145, 0.7863, 0.0992], [-0.0039, -0.0481, 1.0520]],
        [[0.3673, 0.8606, -0.2280], [0.2801, 0.6725, 0.0474], [-0.0118, 0.0429, 0.9689]],
        [[1.2555, -0.0767, -0.1788], [-0.0784, 0.9308, 0.1476], [0.0047, 0.6914, 0.3039]],
    ]
)
# From linear RGB to Ottosson's Oklab, in which equal distances look about equally large.
_TO_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]])
_TO_OKLAB = np.array(
    [[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]
)
_LIGHTNESS, _CHROMA = (0.35, 0.82), (0.05, 0.22)
"""The ranges of the colours that can be chosen: visible on white, and neither grey nor glaring."""


def distinct(preferred: Sequence[str], taken: Sequence[str], least: float = DISTINCT) -> str:
    """Returns the first preferred colour that is `least` from all taken ones, or the farthest."""
    for colour in preferred:
        if _distances(_seen([colour]), taken)[0] >= least:
            return colour
    names, seen = _candidates()
    return names[int(_distances(seen, taken).argmax())]


def _distances(
    seen: Float[np.ndarray, "colour vision 3"], others: Sequence[str]
) -> Float[np.ndarray, " colour"]:
    """Returns each colour's distance from the nearest of the others, in the worst vision."""
    gaps = np.linalg.norm(seen[:, None] - _seen(others), axis=-1)
    return gaps.min(axis=(1, 2), initial=np.inf)


def _seen(colours: Sequence[str]) -> Float[np.ndarray, "colour vision 3"]:
    """The colours in Oklab, as each kind of vision sees them."""
    rgb = np.reshape([to_rgb(colour) for colour in colours], (-1, 3))
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    return (
        np.cbrt(np.einsum("vij,cj->cvi", _VISIONS, linear).clip(0, 1) @ _TO_CONES.T) @ _TO_OKLAB.T
    )


@functools.cache
def _candidates() -> tuple[list[str], Float[np.ndarray, "colour vision 3"]]:
    steps = np.linspace(0, 1, 11).tolist()
    names = np.array([to_hex((r, g, b)) for r, g, b in itertools.product(steps, repeat=3)])
    seen = _seen(names.tolist())
    lightness, chroma = seen[:, 0, 0], np.hypot(seen[:, 0, 1], seen[:, 0, 2])
    usable = (lightness == lightness.clip(*_LIGHTNESS)) & (chroma == chroma.clip(*_CHROMA))
    return names[usable].tolist(), seen[usable]
