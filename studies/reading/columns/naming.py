"""What a column's name suggests: a role in the schema, a hyperparameter, an outcome or metadata."""

import re
from collections.abc import Sequence

from studies import schema

_ACCURACY = r"(?=.*\b(acc|accuracy)\b)(?!.*\b(best|max|min|std|sd|sem|var|top 5)\b)"
_LOSS = r"(?=.*\bloss\b)(?!.*\b(best|max|min|std|sd|sem|var|weight|fn|type)\b)"
ROLES = {
    "method": r"(cl |run )?(algo?|algorithm|method|agent|approach|strategy|learner)( name)?",
    "seed": r"(\w+ )?(seed|repeat|replicate|repetition|rep)( id| idx| index)?|random state",
    "setting": r"(env|environment|dataset|data set|benchmark|problem|game|scenario)( name| id)?",
    "task": r"(task|stage|experience|phase)( id| idx| index| number| num| no)?",
    "config": r"(config|cfg|configuration)( id| name)?",
    "validation_accuracy": rf"{_ACCURACY}.*\b(val|valid|validation|dev)\b.*",
    "train_accuracy": rf"{_ACCURACY}.*\btrain(ing)?\b.*",
    "online_accuracy": rf"{_ACCURACY}.*\bonline\b.*",
    "test_accuracy": rf"{_ACCURACY}.*",
    "validation_loss": rf"{_LOSS}.*\b(val|valid|validation|dev)\b.*",
    "train_loss": rf"{_LOSS}.*\btrain(ing)?\b.*",
    "test_loss": rf"{_LOSS}.*\b(test|eval)\b.*",
}
_TUNED = re.compile(
    r"(.* )?(lr|learning rate|step size|wd|weight decay|l 2|dropout|momentum|batch size|"
    r"optimi[sz]er|buffer size|coeff?|alpha|beta|gamma|lambda|epsilon)"
)
_LOWER = re.compile(r"\b(loss|err|error|r?mse|mae|nll|perplexity|ppl|regret|forgetting|cost)\b")
_HIGHER = re.compile(
    r"\b(acc|accuracy|returns?|rewards?|score|values?|f 1|auc|auroc|recall|success|bleu|iou|"
    r"r 2|bwt|fwt|metric|result|objective)\b"
)
_STEP = re.compile(
    r"(.* )?(step|timesteps?|epoch|iter|iteration|frames?|episode|round|update)|"
    r"((env|global) )?(steps|iterations|updates)|"
    r".*\b(\w*steps|iterations|episodes|samples|tokens) (total|seen|sampled|trained|since).*"
)
_BOOKKEEPING = re.compile(
    r"\b(time|timestamp|runtime|duration|elapsed|seconds|date|datetime|created|updated|started|"
    r"finished|path|dir|folder|file|uri|url|checkpoint|ckpt|host|hostname|gpu|device|pid|user|"
    r"commit|git|notes?|tags?|comments?|description|sweep|wandb|mlflow|source|job|workers|state|"
    r"status|done|uuid|hash|best|final|mean|std)\b|^(index|run|trial|fold)$|"
    r"^(run |exp |experiment |trial )?(name|id|number)$"
)
_AXIS = re.compile(
    r"split|metric( name)?|measure|variable|tag|(train|eval|test|scor|after)\w* (on|task|exp\w*)"
)
_PREFIX = re.compile(
    r"(?i)^((config|params|hparams|args|summary|metrics|tags)[./]|(params|user_attrs)_)"
)


def bare(header: str) -> str:
    """A header without the prefix that a tracker gives it, such as `params.`."""
    return _PREFIX.sub("", header)


def role(header: str) -> str | None:
    """The column of the schema that a header suggests."""
    names = (words(header), words(re.sub(r"^\w+\.", "", header)))
    found = (name for name, form in ROLES.items() if any(re.fullmatch(form, n) for n in names))
    return next(found, None)


def words(header: str) -> str:
    """`metrics.testF1` is "test f 1"."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+", bare(header))).lower()


def is_declared(header: str) -> bool:
    """Whether a tracker's prefix says that the column was set, and not measured."""
    return header.lower().startswith(("params", "config", "hparams")) and bare(header) != header


def is_tuned(header: str) -> bool:
    return bool(_TUNED.fullmatch(words(header)))


def is_step(header: str) -> bool:
    return bool(_STEP.fullmatch(words(header)))


def is_axis(header: str) -> bool:
    """Whether the header says which measure a row holds, or which cell of an accuracy matrix."""
    return bool(_AXIS.fullmatch(words(header)))


def are_numbered(headers: Sequence[str]) -> bool:
    """Whether most of these differ only in their numbers, as the columns of a wide table do."""
    return 2 * len({re.sub(r"\d+", "", header) for header in headers}) <= len(headers) > 2


def goal(header: str) -> str | None:
    """`min` or `max` if the header names an outcome, such as a loss or a return."""
    if role(header) in schema.ACCURACIES:
        return "max"
    return (
        "min" if _LOWER.search(words(header)) else "max" if _HIGHER.search(words(header)) else None
    )


def is_bookkeeping(header: str) -> bool:
    """Whether the header names a time, a path, a machine or a run."""
    return bool(_BOOKKEEPING.search(words(header)))
