"""Tables as CSV, LaTeX and display text. A user's names stay text in each."""

import math
import re

import pandas as pd
from pandas.api.types import is_numeric_dtype

from studies.text import formulas
from studies.text.wording import number, printable

_NUMBER = r"([-+\[]?\d[-+\d.,e±%x*= \]]*|unclear)?"
_GREEK = (
    "α alpha β beta γ gamma δ delta ε varepsilon ϵ epsilon ζ zeta η eta θ theta ι iota κ kappa "
    "λ lambda μ mu ν nu ξ xi π pi ρ rho σ sigma ς varsigma τ tau υ upsilon φ varphi ϕ phi χ chi "
    "ψ psi ω omega Γ Gamma Δ Delta Θ Theta Λ Lambda Ξ Xi Π Pi Σ Sigma Υ Upsilon Φ Phi Ψ Psi Ω Omega"
)
_SIGNS = "≤ leq ≥ geq ≠ neq ≈ approx ∞ infty ∇ nabla ∂ partial √ surd ℓ ell"
_LATEX = {
    # pdfLaTeX stops at these characters.
    **{mark: rf"$\{name}$" for mark, name in re.findall(r"(\S) (\w+)", f"{_GREEK} {_SIGNS}")},
    **{mark: rf"\textsubscript{{{digit}}}" for digit, mark in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    "−": "$-$",
    "×": r"$\times$",
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    # After a row's `\\`, these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
}


def csv(table: pd.DataFrame) -> str:
    """Returns unrounded CSV, without -0. Text that a spreadsheet would run gets an apostrophe."""
    names = [name for name in table.columns if not is_numeric_dtype(table[name])]
    text = {name: table[name].map(_inert) for name in names}
    table = table.assign(
        **{str(name): it + 0.0 for name, it in table.select_dtypes("float").items()}
    )
    return table.assign(**text).rename(columns=_inert).to_csv(index=False, lineterminator="\n")


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
    return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])(?!-[\d.]+(e-?\d+)?$)", r"\1'", cell)


def latex_text(text: str) -> str:
    """Escapes all but the formulas that `studies.text.formulas` has marked."""
    return formulas.written(printable(text), _escaped)


def _escaped(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in text)
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # Pairs of these would merge into one sign.


def displayed(table: pd.DataFrame) -> list[list[str]]:
    """The cells as a reader wants them: rounded, and empty where there is no value."""
    return [
        [_shown(cell, str(name)) for cell, name in zip(row, table.columns, strict=True)]
        for row in table.itertuples(index=False)
    ]


def numeric(table: pd.DataFrame) -> list[bool]:
    """Marks the columns that hold numbers, also as text. They are set flush right."""
    return [
        is_numeric_dtype(cells) or bool(cells.astype(str).str.fullmatch(_NUMBER).all())
        for _, cells in table.items()
    ]


def _shown(cell: object, name: str) -> str:
    if not isinstance(cell, float):
        return "" if cell is None or cell is pd.NA else printable(str(cell))
    if math.isnan(cell):
        return ""
    if name.startswith("relative_"):
        return number(cell, 2)
    if name.startswith("hp.") or name in ("best_value", "rank"):
        return f"{cell:zg}"
    return f"{cell:.1e}" if 1e-300 < abs(cell) < 5e-5 else number(cell, 4)
