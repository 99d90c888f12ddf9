"""The formulas in a user's labels, which `math_labels` typesets in figures and LaTeX.

A label is joined with other text before it is drawn, and a dollar sign in that text must stay one.
So a formula's dollar signs and spaces are first replaced by two of Unicode's noncharacters.
"""

import re
from collections.abc import Callable

EDGE, SPACE = "\ufdd0", "\ufdd1"
_FORMULA = re.compile(r"(?<!\\)\$((?:\\.|[^$\\])+)\$")


def marked(label: str) -> str:
    """Returns the label with each `$...$` marked as a formula, and with `\\$` as a dollar sign."""
    parts = _FORMULA.split(label)
    return EDGE.join(
        part.replace(" ", SPACE) if index % 2 else part.replace(r"\$", "$")
        for index, part in enumerate(parts)
    )


def written(text: str, escaped: Callable[[str], str]) -> str:
    """Returns the marked formulas between dollar signs, and the rest of the text `escaped`."""
    return "$".join(
        re.sub(r"(?<!\\)([%#])", r"\\\1", part.replace(SPACE, " ")) if index % 2 else escaped(part)
        for index, part in enumerate(text.split(EDGE))
    )
