"""How one task on text differs from the next."""

import abc
import dataclasses
from typing import ClassVar

import numpy as np
from jaxtyping import Int

from core.boundary import Action, restart_schedule
from core.errors import InputError, unknown
from streams.shifts import Indices, Shift, Task


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextTask(Task):
    """A task on text. Its `train`, `validation` and `test` list domains, and not examples.

    `classes` is the size of the vocabulary. The targets are always the next tokens.

    Attributes:
        domains: The names of the data set's domains.
        renamed: For each token, the token that the model sees in its place, in inputs and targets.
        replayed: The indices of further domains to train on, in equal parts.
        replay: The share of each batch that comes from the replayed domains.
    """

    domains: tuple[str, ...]
    renamed: Int[np.ndarray, " vocabulary"]
    replayed: Indices
    replay: float = 0.0


class TextShift(Shift):
    """The base class of a shift for text. Only `shifted` has to be defined.

    Attributes:
        rows: If above 0, each domain's training text is cut to that many fixed examples, which are
            trained on in epochs. The held-out text is cut too, and the vocabulary to the tokens
            that are left.

    Example:
        ```python
        import numpy as np
        import streams

        class Rotated(streams.TextShift):
            def shifted(self, base, index, generator):
                return base.replace(renamed=np.roll(base.renamed, index))
        ```
    """

    rows: int = 0

    @abc.abstractmethod
    def shifted(self, base: TextTask, index: int, generator: np.random.Generator) -> Task:
        """Makes one task from the unshifted task.

        Args:
            base: The task without any shift.
            index: The task's index, from 0.
            generator: A random generator that depends on the seed and `index` alone.

        Returns:
            The task. It may replace `train`, `validation`, `test`, `renamed`, `replayed` and
                `replay`.
        """

    def __call__(self, base: Task, index: int, tasks: int, generator: np.random.Generator) -> Task:
        assert isinstance(base, TextTask)
        return self.shifted(base, index, generator)

    def default_tasks(self, domains: tuple[str, ...]) -> int | None:
        """Sets the number of tasks for a launch without `tasks=`.

        Args:
            domains: The names of the data set's domains.

        Returns:
            The number, or None to keep the preset's.
        """
        return None


@dataclasses.dataclass(frozen=True)
class RenamedTokens(TextShift):
    """A shift in which every task has the same text, under a fresh permutation of the vocabulary.

    Attributes:
        rows: If above 0, the text is cut to that many examples to memorise, as in Permuted
            Shakespeare (Farias and Jozefiak, 2025).
    """

    metric: ClassVar = "online_loss"

    rows: int = 0

    def shifted(self, base: TextTask, index: int, generator: np.random.Generator) -> Task:
        return base.replace(renamed=generator.permutation(base.renamed))


@dataclasses.dataclass(frozen=True)
class Domains(TextShift):
    """Continual pretraining (Ibrahim et al., 2024): each task trains and is scored on one domain.

    The learning rate's warm-up and decay start again with each task. After the last domain, the
    first comes again.

    Attributes:
        replay: The share of each batch that comes from the earlier domains, in equal parts.
        order: The domains' names, joined by `+`. By default all come, in the order of their names.
    """

    replay: float = 0.0
    order: str = ""

    def __post_init__(self) -> None:
        if not 0 <= self.replay < 1:
            raise InputError(
                f"domains:replay={self.replay} is not valid. Give a share of at least 0 and below "
                "1, as in domains:replay=0.25."
            )

    def shifted(self, base: TextTask, index: int, generator: np.random.Generator) -> Task:
        order = self._order(base.domains)
        own = order[[index % len(order)]]
        return base.replace(
            train=own,
            validation=np.intersect1d(base.validation, own),
            test=own,
            replayed=np.setdiff1d(order[:index], own),
            replay=self.replay,
        )

    def default_tasks(self, domains: tuple[str, ...]) -> int:
        return len(self._order(domains))

    def before_task(self) -> tuple[Action, ...]:
        return (restart_schedule,)

    def _order(self, domains: tuple[str, ...]) -> Indices:
        names = self.order.split("+") if self.order else domains
        for name in (name for name in names if name not in domains):
            raise unknown("domain", name, domains)
        return np.array([domains.index(name) for name in names], np.int32)
