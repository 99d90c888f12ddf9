"""Colours and markers. Within a sweep, each method has its own, in every figure."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import matplotlib
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D

from studies.figures import colours
from studies.table.sweep import Sweep

# Paul Tol's "muted" scheme for the paper's methods, less its teal, which deuteranopes take for its
# rose. Okabe and Ito's colours are for settings and for methods that have none of their own.
_PAPER = {
    "cbp": "#CC6677",
    "crelu": "#332288",
    "hare_tortoise": "#DDCC77",
    "l2_init": "#117733",
    "layer_norm": "#88CCEE",
    "redo": "#882255",
    "shrink_perturb": "#6680FF",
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
_OKABE_ITO = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9", "#CC79A7")
_MARKERS = "os^vDPX<>*h"
_MOST_KEPT = 12
_OWN_MARKERS = "DsX^Pv*<>hopdH8"


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str
    line: Literal["-", "--"] = "-"

    def handle(self) -> Line2D:
        return Line2D([], [], color=self.colour, marker=self.marker, linestyle=self.line)


def ink() -> str:
    """The colour of text, which a user's dark style changes."""
    return to_hex(matplotlib.rcParams["text.color"])


def method_looks(sweep: Sweep) -> dict[str, Look]:
    """Returns the look of each of a sweep's methods. A control's line is dashed.

    Methods choose in the order in which they joined the sweep, so a later one changes no other's
    look, and nor does a report on a part. A built-in method keeps its usual look if that is free.
    """
    usual = {"online": Look(ink(), _MARKERS[0])}
    for family in (_PAPER, _STREAMING):
        usual |= {
            name: Look(family[name], it) for name, it in zip(family, _MARKERS[1:], strict=False)
        }
    others = sorted(sweep.order, key=lambda name: (name not in usual, name))
    names = list(dict.fromkeys(["online", *sweep.manifest.methods, *others, *sweep.methods]))
    if len(names) > _MOST_KEPT:  # Methods that this report does not show would use up the colours.
        names = [name for name in names if name in (*others, *sweep.methods)]
    given = {
        sweep.named(it): to_hex(colour) for it, colour in sweep.analysis.get("colors", {}).items()
    }
    given.pop(None, None)
    looks: dict[str, Look] = {}
    for name in names:
        taken = [*given.values(), *(look.colour for look in looks.values())]
        markers = [look.marker for look in looks.values()]
        if name in usual:
            colour, preferred = colours.distinct([usual[name].colour], taken), usual[name].marker
        else:
            colour, preferred = colours.distinct(_OKABE_ITO, taken, 2 * colours.DISTINCT), ""
        marker = min(preferred + _OWN_MARKERS, key=markers.count)
        looks[name] = Look(given.get(name, colour), marker, "--" if name in sweep.controls else "-")
    return looks


def setting_looks(settings: Iterable[str]) -> dict[str, Look]:
    looks = zip(itertools.cycle(_OKABE_ITO), itertools.cycle(_MARKERS))
    return {name: Look(*look) for name, look in zip(sorted(settings), looks, strict=False)}
