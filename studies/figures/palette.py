"""Colours and markers. A method's colour follows from its name alone, whatever stands beside it."""

import itertools
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import matplotlib
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D

# Paul Tol's "muted" scheme for the paper's methods, and Okabe and Ito's colours for settings. Both
# stay distinct under the common kinds of colour blindness, and markers tell them apart in grey.
_PAPER = {
    "cbp": "#CC6677",
    "crelu": "#332288",
    "hare_tortoise": "#DDCC77",
    "l2_init": "#117733",
    "layer_norm": "#88CCEE",
    "redo": "#882255",
    "shrink_perturb": "#44AA99",
    "crelu_matched": "#AA4499",
    "full_reset": "#999933",
}
_STREAMING = {
    "upgd": "#0077BB",
    "upgd_w": "#33BBEE",
    "sgdw": "#555555",
    "adamw": "#EE7733",
    "pgd": "#009988",
    "shrink_perturb_step": "#66AA00",
    "s_ewc": "#CC3311",
    "s_mas": "#EE3377",
    "s_si": "#8855CC",
    "s_rwalk": "#996633",
}
_SETTING_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9", "#CC79A7")
_MARKERS = "os^vDPX<>*h"
_FROM_OKLAB = np.array([[1, 0.3963, 0.2158], [1, -0.1056, -0.0639], [1, -0.0895, -1.2915]])
_FROM_CONES = np.array(
    [[4.0767, -3.3077, 0.2310], [-1.2684, 2.6098, -0.3413], [-0.0042, -0.7034, 1.7076]]
)


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str

    def handle(self) -> Line2D:
        return Line2D([], [], color=self.colour, marker=self.marker)


def ink() -> str:
    """The colour of text, which a user's dark style changes."""
    return to_hex(matplotlib.rcParams["text.color"])


def method_looks(methods: Iterable[str]) -> dict[str, Look]:
    """Returns each method's look. Methods of one's own take the markers that are free."""
    names = sorted(methods)
    fixed = {"online": Look(ink(), _MARKERS[0])}
    for family in (_PAPER, _STREAMING):
        fixed |= {
            name: Look(family[name], mark) for name, mark in zip(family, _MARKERS[1:], strict=False)
        }
    taken = {fixed[name].marker for name in names if name in fixed}
    free = itertools.cycle(sorted(_MARKERS, key=lambda marker: marker in taken))
    return {name: fixed.get(name) or Look(_colour(name), next(free)) for name in names}


def setting_looks(settings: Iterable[str]) -> dict[str, Look]:
    looks = zip(itertools.cycle(_SETTING_COLOURS), itertools.cycle(_MARKERS))
    return {name: Look(*look) for name, look in zip(sorted(settings), looks, strict=False)}


def _colour(name: str) -> str:
    """A colour dark enough for white paper. In Ottosson's Oklab, hues look evenly spaced."""
    digest = zlib.crc32(name.encode())
    hue, lightness = digest % 1009 / 1009 * 2 * np.pi, 0.45 + 0.11 * (digest // 1009 % 3)
    cones = (_FROM_OKLAB @ [lightness, 0.15 * np.cos(hue), 0.15 * np.sin(hue)]) ** 3
    red, green, blue = (_FROM_CONES @ cones).clip(0, 1) ** (1 / 2.2)
    return to_hex((red, green, blue))
