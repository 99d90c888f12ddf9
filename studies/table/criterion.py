"""What configs and methods are judged by: a metric, its direction, and the split that selects."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypedDict

from studies import schema
from studies.errors import InputError, suggestion
from studies.text import formulas
from studies.text.wording import TEXT_UNIT, is_loss, spoken

_CHOICES = {
    "goal": ("max", "min"),
    "select_on": ("test", "validation"),
    "search": ("random", "grid", "adaptive"),
}
_GOALS = {
    "min": "loss|error|err|mse|rmse|mae|nll|perplexity|ppl|regret|forgetting|dormant|dead",
    "max": "accuracy|acc|return|returns|reward|rewards|score|f1|auc|success|plasticity",
}


class Analysis(TypedDict, total=False):
    """The keywords that every study takes. Leaving one out, or passing None, gives its default.

    Attributes:
        metric: The numeric column that configs and methods are judged by. By default the shift's
            own metric, or else the first of `schema.SCORES` that was measured, such as test
            accuracy.
        goal: Whether the metric's `max` or `min` is best. It can be left out where the metric's
            name tells, as a loss's does.
        select_on: Whether configs are chosen on `test` scores, the default, or on `validation`
            scores. Either way, they are reported on other seeds than those that chose them.
        baseline: The method that differences are taken from. By default `online`.
        search: `grid` if every method's configs are its whole search space, `random` if they are a
            sample of it, and `adaptive` if earlier scores chose later configs, as in Optuna's TPE.
            By default it is inferred from the manifest or the table's hyperparameters.
        labels: The names that figures and LaTeX tables show, as in `{"my_method": "Ours"}`.
        focus: The method that the answers are about. By default the user's own method, if a launch
            trained exactly one.
        colors: The colours of methods in figures, as in `{"my_method": "crimson"}`.
        math_labels: Whether figures and LaTeX tables typeset `$...$` in `labels`.
        report: The folder that `Reports.write` writes to by default.
    """

    metric: str | None
    goal: str | None
    select_on: str | None
    baseline: str | None
    search: str | None
    labels: Mapping[str, str] | None
    focus: str | None
    colors: Mapping[str, str] | None
    math_labels: bool | None
    report: str | None


def check(analysis: Mapping[str, Any]) -> None:
    """Refuses a keyword that no study takes, and a value that its keyword does not."""
    for key, value in analysis.items():
        if key not in Analysis.__annotations__:
            raise InputError(
                f"Unknown keyword {key!r}. {suggestion(key, Analysis.__annotations__)}"
            )
        if key in _CHOICES and value not in (None, *_CHOICES[key]):
            raise InputError(f"{key}={value} is not valid. {suggestion(value, _CHOICES[key])}")
    if (colors := analysis.get("colors")) is not None:
        _check_colors(colors)
    if (math := analysis.get("math_labels")) not in (None, True, False):
        raise InputError(f"math_labels={math!r} is not valid. Give True or False.")
    if math and isinstance(labels := analysis.get("labels"), Mapping):
        for label in labels.values():
            _check_formulas(str(label))


def _check_formulas(label: str) -> None:
    from matplotlib.mathtext import MathTextParser  # matplotlib is slow to import

    try:
        for formula in formulas.marked(label).split(formulas.EDGE)[1::2]:
            MathTextParser("path").parse(formulas.written(formula.join([formulas.EDGE] * 2), str))
    except ValueError as error:
        raise InputError(
            f"math_labels cannot typeset the label {label}: {str(error).splitlines()[-1]}. Correct "
            "the formula, or write \\$ for a dollar sign."
        ) from error


def _check_colors(colors: object) -> None:
    from matplotlib.colors import is_color_like  # matplotlib is slow to import

    if not isinstance(colors, Mapping):
        raise InputError(
            f"colors is {colors!r}. It must map methods to colours, as in colors={{cbp: crimson}}."
        )
    for method, color in colors.items():
        if not is_color_like(color) or str(color).lower() == "none":
            raise InputError(
                f"colors gives {method} the value {color!r}, which is no colour. Give one of "
                'matplotlib\'s names, such as crimson, or a code in quotes, such as "#0072B2".'
            )


@dataclass(frozen=True)
class Criterion:
    """How one setting is judged.

    Attributes:
        metric: The column that is reported.
        goal: `max` or `min`.
        selector: The column that configs are chosen on.
    """

    metric: str
    goal: str
    selector: str

    @classmethod
    def of(
        cls, measured: Collection[str], analysis: Mapping[str, Any], default: str | None = None
    ) -> Self | None:
        """Returns the criterion that the keywords ask for, or None if its metric was not measured.

        Args:
            measured: The columns in which the setting has values.
            analysis: The keywords of `Analysis`.
            default: The metric that the setting's shift names, if any.
        """
        wanted = [analysis["metric"]] if analysis.get("metric") else [default, *schema.SCORES]
        if (metric := next((name for name in wanted if name in measured), None)) is None:
            return None
        validated = analysis.get("select_on") == "validation"
        selector = _on_validation(metric, measured) if validated else metric
        return cls(metric, analysis.get("goal") or _goal(metric), selector)

    @property
    def sign(self) -> int:
        """The factor that makes a higher value of the metric a better one."""
        return 1 if self.goal == "max" else -1

    @property
    def selects_on_metric(self) -> bool:
        """Whether configs are chosen on the reported metric, or on its validation counterpart."""
        return self.selector in (self.metric, *validation_columns(self.metric))

    @property
    def tie_break(self) -> str:
        """The loss that decides between configs of equal accuracy in a race."""
        known = self.selector in schema.ANY_ACCURACY
        return self.selector.replace("accuracy", "loss") if known else self.selector

    def described(self, text: bool) -> str:
        """As in `test loss (lower is better)`. `text` says that the setting is a language model."""
        if self.metric in schema.ANY_ACCURACY and self.goal == "max":
            return spoken(self.metric)
        unit = f"{TEXT_UNIT}, " * (text and is_loss(self.metric))
        better = "higher" if self.goal == "max" else "lower"
        return f"{spoken(self.metric)} ({unit}{better} is better)"


def validation_columns(metric: str) -> list[str]:
    """Returns the names that a metric may have on validation data, with ours first."""
    if metric in schema.RETAINED:
        return [schema.RETAINED_VALIDATION[schema.RETAINED.index(metric)]]
    measure = re.sub(r"^(test|train|online|validation|valid|val)[_/.]", "", metric)
    splits = ("validation", "valid", "val")
    return [f"{split}{mark}{measure}" for split in splits for mark in "_/."]


def _goal(metric: str) -> str:
    words = re.findall(r"[a-z\d]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", metric).lower())
    told = [goal for goal, known in _GOALS.items() if set(known.split("|")) & set(words)]
    if len(told) != 1:
        raise InputError(
            f"The name of metric={metric} does not tell whether more or less is better. "
            "Add goal=max or goal=min."
        )
    return told[0]


def _on_validation(metric: str, measured: Collection[str]) -> str:
    names = validation_columns(metric)
    if (found := next((name for name in names if name in measured), None)) is None:
        raise InputError(
            f"select_on=validation needs the column {names[0]} beside {metric}, and it has no "
            "values. Record it (validation= and evaluation= above 0), or use select_on=test."
        )
    return found
