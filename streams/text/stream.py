"""The stream of a text. The host reads each block's tokens, so a corpus may exceed all memory."""

import dataclasses
import functools
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int

from core.data import (
    OWN_TASK,
    SPLITS,
    Batches,
    EvalSet,
    Evaluation,
    TokenExamples,
    TrainingSet,
    Unchanged,
)
from core.errors import InputError
from core.objectives import NextToken
from core.random import host_generator
from streams import sampling
from streams.datasets import text
from streams.datasets.text import Corpus
from streams.datasets.tokens import Tokens
from streams.inputs import Reader
from streams.shifts import Indices, Shift, Stationary, Task
from streams.stream import Stream, StreamKeys
from streams.text.shifts import TextShift, TextTask

MOST_SCORED = 10_000
"""The most examples of a split that are scored per task, whatever `evaluation=` says."""
_FOR_ARRAYS = ("pool", "size", "targets")
_TRAINING_SET = 1024
_EXCERPT_HELD_OUT = 8
"""An excerpt keeps one example of each held-out split for this many that it trains on."""
_LARGEST_VOCABULARY = 2**24

Rows = Int[np.ndarray, "rows tokens"]
"""Examples, each with one more token than the context: the last input's target."""


@dataclasses.dataclass(frozen=True, eq=False)
class TextStream(Stream):
    """Trains on windows of `context` tokens, each of which has the next token as its target.

    Windows start anywhere in a domain's training text, as in nanoGPT, and never reach beyond it.

    Attributes:
        model_vocabulary: The vocabulary size of the pretrained model in `start=`, if there is one.
        validation: The share of each domain's training text that is held out, from its end.
        evaluation: The most examples of each split that are scored at a task's end.
        transition: The share of each task over which batches pass from the previous task to it.
    """

    corpus: Corpus
    shift: Shift
    tasks: int
    steps: int
    batch_size: int
    context: int
    validation: float = 0.1
    evaluation: int | None = None
    transition: float = 0.0
    model_vocabulary: int | None = None

    @classmethod
    def open(cls, keys: StreamKeys, reader: Reader) -> Self:
        for key in (key for key in _FOR_ARRAYS if key in keys.given):
            raise InputError(f"{key}= does not apply to text. Leave it out.")
        if not keys.tokens:
            raise InputError(
                f"{keys.label} is text, and the model takes no tokens. Give model=gpt, or a model "
                "of your own with integer_inputs = True."
            )
        if not isinstance(shift := keys.shift, TextShift | Stationary):
            raise InputError(
                f"The shift {type(shift).__name__} does not apply to text. Give streams= "
                "renamed_tokens, domains, stationary, or a subclass of streams.TextShift."
            )
        corpus, tasks = reader.corpus(keys.dataset, keys.tokenizer), keys.tasks
        if isinstance(shift, TextShift) and "tasks" not in keys.given:
            tasks = shift.default_tasks(tuple(it.name for it in corpus.domains)) or tasks
        sizes = tasks, keys.steps, keys.batch_size, keys.context, keys.validation, keys.evaluation
        return cls(corpus, shift, *sizes, keys.transition, keys.model_vocabulary)

    @classmethod
    def label(cls, dataset: str) -> str:
        return text.label(dataset)

    @property
    def identity(self) -> dict[str, Any]:
        return {
            "dataset": self.corpus.name,
            "dataset_hash": self.corpus.fingerprint,
            "tokenizer": self.corpus.tokenizer,
            "context": self.context,
            "transition": self.transition,
        }

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (self.context,)

    @property
    def outputs(self) -> int:
        whole = self._vocabulary  # This refuses tokens that lie beyond it.
        return whole if self._in_use is None else len(self._in_use)

    @property
    def vocabulary(self) -> int:
        return self.outputs

    @property
    def objective(self) -> NextToken:
        return NextToken()

    @property
    def examples(self) -> TokenExamples:
        return TokenExamples(np.zeros((0, self.context), np.int32), None, None, self.input_shape)

    @property
    def evaluation_batch(self) -> int:
        return self.batch_size  # Logits for every token take most of the memory.

    @property
    def sample_size(self) -> int:
        return 64

    @property
    def metric(self) -> str:
        return self.shift.metric or "test_loss"

    @property
    def notes(self) -> list[str]:
        sizes = [f"{it.name} ({len(it.train) + len(it.test):,})" for it in self.corpus.domains]
        listed = ", ".join(sizes[:8]) + f" and {len(sizes) - 8:,} more" * (len(sizes) > 8)
        unit = "tokens" if self.corpus.tokenizer in ("pretrained", "files") else None
        return [f"Domains, with their lengths in {unit or self.corpus.tokenizer}: {listed}."]

    def check(self) -> None:
        if not isinstance(self._rows, int) or self._rows < 0:
            raise InputError(f"{self.name} cannot take rows={self._rows}. Give a count, or 0.")
        for split in SPLITS:
            least = self.context * max(self._rows * (split == "train"), 1) + 1
            for domain, part in zip(self.corpus.domains, self._parts[split], strict=False):
                if len(part) < least:
                    other = {
                        "train": " or rows=" * bool(self._rows),
                        "validation": ", or validation=0",
                    }
                    raise InputError(
                        f"The text of {domain.name} is too short: its {split} part has "
                        f"{len(part):,} tokens, and needs {least:,}. Give more text, or a lower "
                        f"context={other.get(split, '')}."
                    )
        super().check()

    def unshifted(self, seed: int) -> TextTask:
        train, validation, test = (np.arange(len(self._parts[it]), dtype=np.int32) for it in SPLITS)
        none = train[:0]
        return TextTask(
            train,
            validation,
            test,
            none,
            Unchanged(),
            self.input_shape,
            self.outputs,
            seed=seed,
            batch_size=self.batch_size,
            domains=tuple(it.name for it in self.corpus.domains),
            renamed=np.arange(self.outputs, dtype=np.int32),
            replayed=none,
        )

    def check_task(self, task: Task, base: Task, index: int) -> None:
        fixed = ("view", "targets", "class_mask", "augmentation")
        if not isinstance(task, TextTask) or any(
            getattr(task, name) is not getattr(base, name) for name in fixed
        ):
            raise InputError(
                f"On text, {self.name} may only replace train, validation, test, renamed, replayed "
                "and replay."
            )
        pairs = [(task.replayed, base.train), *((vars(task)[it], vars(base)[it]) for it in SPLITS)]
        if not len(task.train) or not all(np.isin(*pair).all() for pair in pairs):
            raise InputError(
                f"{self.name} must give task {index} a domain to train on, and in each split only "
                "domains that `base` has there."
            )
        renamed = np.asarray(task.renamed)
        if (
            renamed.shape != (self.outputs,)
            or not 0 <= renamed.min() <= renamed.max() < self.outputs
        ):
            raise InputError(
                f"{self.name} must rename each of the {self.outputs:,} tokens to one of them."
            )
        if not isinstance(task.replay, Real) or not 0 <= task.replay < 1:
            raise InputError(f"{self.name} must give task {index} a replay from 0 to below 1.")

    def batches(self, task: Any, seed: int, index: int, start: int, stop: int) -> Batches:
        steps = range(start, stop)
        return sampling.with_transition(self, self.transition, self._draw, task, seed, index, steps)

    def evaluation_of(self, task: Any) -> Evaluation:
        most = MOST_SCORED if self.evaluation is None else min(self.evaluation, MOST_SCORED)
        parts = [self._spread(split, getattr(task, split), most) for split in SPLITS]
        rows, splits = sampling.in_batches(parts, self.batch_size)
        sample = self._spread("train", task.train, self.sample_size)
        sample = np.resize(sample, (1, self.sample_size, self.context + 1))
        scored = EvalSet(self._presented(task, rows), splits)
        return Evaluation({OWN_TASK: scored}, self._presented(task, sample))

    def training_set(self, task: Any) -> TrainingSet:
        """Returns up to 1,024 examples that are spread over the task's training text."""
        rows, shape = self._spread("train", task.train, _TRAINING_SET), (-1, self.batch_size)
        size = -(-_TRAINING_SET // self.batch_size) * self.batch_size  # The same in all tasks.
        shares = np.where(np.arange(size) < len(rows), 1 / len(rows), 0).reshape(shape)
        found = self._presented(task, np.resize(rows, (*shares.shape, self.context + 1)))
        return TrainingSet(found.indices, found.targets, np.zeros(shares.shape, np.int32), shares)

    def _draw(self, task: Any, seed: int, index: int, start: int, stop: int) -> Batches:
        """Steps `start` to `stop` of a task, without any examples of the one before."""
        steps, size = stop - start, self.batch_size
        generator = host_generator(seed, "windows", index)
        generator.bit_generator.advance(start * (size + 1))  # pyright: ignore
        lots = generator.random((steps, size + 1))
        # Systematic sampling gives each domain its share of every batch, rounded up or down.
        sources, shares = self._mixture(task)
        chosen = shares.cumsum()[:-1].searchsorted((np.arange(size) + lots[:, -1:]) / size, "right")
        domains, rows = sources[chosen], np.empty((steps, size, self.context + 1), np.int32)
        if self._rows:
            order = sampling.epochs(self._rows, seed, index, start * size, stop * size)
            starts = order.reshape(steps, size) * self.context
        else:
            room = np.array([len(it) - self.context for it in self._parts["train"]])
            starts = (lots[:, :-1] * room[domains]).astype(np.int64)
        for domain in np.unique(domains):
            own = domains == domain
            rows[own] = self._parts["train"][domain].rows(starts[own], self.context + 1)
        return self._presented(task, rows)

    def _mixture(self, task: TextTask) -> tuple[Indices, Float[np.ndarray, " chosen"]]:
        """Returns the domains that a task trains on, and each one's share of a batch.

        The task's own domains get shares in proportion to their lengths.
        """
        lengths = np.array([len(self._parts["train"][it]) for it in task.train])
        replayed = np.full(len(task.replayed), task.replay / max(len(task.replayed), 1))
        own = lengths / lengths.sum() * (1 - replayed.sum())
        return np.r_[task.train, task.replayed].astype(int), np.r_[own, replayed]

    def _spread(self, split: str, domains: Indices, most: int) -> Rows:
        """Up to `most` examples that do not overlap, evenly spaced over some domains' text."""
        parts = [self._parts[split][it] for it in domains]
        firsts = np.cumsum([0, *((len(it) - 1) // self.context for it in parts)])
        count = min(most, firsts[-1])
        numbers = np.arange(count) * firsts[-1] // max(count, 1)
        rows = [np.zeros((0, self.context + 1), np.int32)]
        for part, first, last in zip(parts, firsts, firsts[1:], strict=False):
            own = numbers[(first <= numbers) & (numbers < last)] - first
            rows.append(part.rows(own * self.context, self.context + 1))
        return np.concatenate(rows)

    def _presented(self, task: TextTask, rows: Int[np.ndarray, "steps batch tokens"]) -> Batches:
        numbers = rows if self._in_use is None else self._in_use.searchsorted(rows)
        renamed = np.asarray(task.renamed, np.int32)[numbers]
        return Batches(task.view, renamed[..., :-1], renamed[..., 1:])

    @property
    def _rows(self) -> int:
        return self.shift.rows if isinstance(self.shift, TextShift) else 0

    @functools.cached_property
    def _parts(self) -> dict[str, Sequence[Tokens]]:
        """By split, each domain's tokens. With `validation=0`, that split has no domains."""
        domains = self.corpus.domains
        cuts = [
            it.train.cut(len(it.train) - round(self.validation * len(it.train))) for it in domains
        ]
        parts: dict[str, Sequence[Tokens]] = {
            "train": [train for train, _ in cuts],
            "validation": [held_out for _, held_out in cuts if self.validation],
            "test": [it.test for it in domains],
        }
        for split in SPLITS if self._rows else ():
            rows = self._rows if split == "train" else -(-self._rows // _EXCERPT_HELD_OUT)
            parts[split] = [it.cut(rows * self.context + 1)[0] for it in parts[split]]
        return parts

    @functools.cached_property
    def _in_use(self) -> Int[np.ndarray, " vocabulary"] | None:
        """The tokens of an excerpt, to which the vocabulary is cut unless a model fixes it."""
        if not self._rows or self.model_vocabulary:
            return None
        parts = (part for split in self._parts.values() for part in split)
        return np.unique(np.concatenate([chunk for part in parts for chunk in part.chunks()]))

    @functools.cached_property
    def _vocabulary(self) -> int:
        """The vocabulary size: the model's, else the tokenizer's, else the largest token + 1."""
        size, largest = self.model_vocabulary or self.corpus.vocabulary, 0
        for domain in self.corpus.domains:
            for _, low, high in (domain.train.summary, domain.test.summary):
                if low < 0 or high >= (size or _LARGEST_VOCABULARY):
                    raise InputError(
                        f"{domain.name} holds the token {low if low < 0 else high:,}, and the "
                        f"vocabulary runs from 0 to {(size or _LARGEST_VOCABULARY) - 1:,}. Give "
                        "tokens that were made with this tokenizer, and for the model in start= "
                        "with its own."
                    )
                largest = max(largest, high)
        return size or largest + 1
