"""The formulas in a user's labels, which `math_labels` typesets in figures and LaTeX.

A label is joined with other text before it is drawn, and a dollar sign in that text must stay one.
So a formula's dollar signs and spaces are first replaced by two of Unicode's noncharacters.
"""

import re
from collections.abc import Callable

from studies.errors import InputError

EDGE, SPACE = "\ufdd0", "\ufdd1"
_FORMULA = re.compile(r"(?<!\\)\$((?:\\.|[^$\\])+)\$")


def check(label: str) -> None:
    """Refuses a label with a formula that matplotlib cannot typeset."""
    from matplotlib.mathtext import MathTextParser  # matplotlib is slow to import

    try:
        for formula in marked(label).split(EDGE)[1::2]:
            MathTextParser("path").parse(written(EDGE + formula + EDGE, str))
    except ValueError as error:
        raise InputError(
            f"math_labels cannot typeset the label {label}: {str(error).splitlines()[-1]}. Correct "
            "the formula, or write \\$ for a dollar sign."
        ) from error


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
