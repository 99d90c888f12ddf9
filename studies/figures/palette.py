"""One colour and one marker per method, the same in every figure."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

from matplotlib.lines import Line2D

# Black and Paul Tol's "muted" scheme for methods, Okabe and Ito's colours for settings. Both stay
# distinct under the common kinds of colour blindness, and markers tell them apart in grey print.
_PAPER = {
    "online": "#000000",
    "cbp": "#CC6677",
    "crelu": "#332288",
    "hare_tortoise": "#DDCC77",
    "l2_init": "#117733",
    "layer_norm": "#88CCEE",
    "redo": "#882255",
    "shrink_perturb": "#44AA99",
    "crelu_matched": "#AA4499",
}
_METHOD_COLOURS = (*_PAPER.values(), "#999933")
_SETTING_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9", "#CC79A7")
_MARKERS = "os^vDPX<>*h"


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str

    def handle(self) -> Line2D:
        return Line2D([], [], color=self.colour, marker=self.marker)


def method_looks(methods: Iterable[str]) -> dict[str, Look]:
    """The paper's methods keep their looks from sweep to sweep. Others take the free ones."""
    names = sorted(methods)
    place = {name: index for index, name in enumerate(_PAPER) if name in names}
    spare = (index for index in range(len(_METHOD_COLOURS))[::-1] if index not in place.values())
    free = itertools.chain(spare, itertools.count(len(_METHOD_COLOURS)))
    return {
        name: _look(place[name] if name in place else next(free), _METHOD_COLOURS) for name in names
    }


def setting_looks(settings: Iterable[str]) -> dict[str, Look]:
    return {name: _look(index, _SETTING_COLOURS) for index, name in enumerate(sorted(settings))}


def _look(index: int, colours: tuple[str, ...]) -> Look:
    return Look(colours[index % len(colours)], _MARKERS[index % len(_MARKERS)])
