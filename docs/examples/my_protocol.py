"""python -m launch.tpu streams=[docs/examples/my_protocol.py:MoreClasses:per_task=2] tasks=5"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

import core
import streams


class Flip(core.Augmentation):
    """Mirrors half of the images."""

    def __call__(self, inputs, *, key):
        flipped = jax.random.bernoulli(key, shape=(len(inputs), 1, 1, 1))
        return jnp.where(flipped, inputs[:, :, ::-1], inputs)


@dataclasses.dataclass(frozen=True)
class MoreClasses(streams.Shift):
    """Each task adds `per_task` classes, and starts a new optimiser."""

    score_rule = "final"

    per_task: int = 1

    def __call__(self, base, index, tasks, generator):
        order = base.seed_generator("classes").permutation(base.classes)  # The same in each task.
        seen = np.isin(np.arange(base.classes), order[: (index + 1) * self.per_task])

        def of_seen(split):
            return split[seen[base.targets[split]]]

        return base.replace(
            train=of_seen(base.train),
            validation=of_seen(base.validation),
            test=of_seen(base.test),
            class_mask=seen,
            augmentation=Flip(),
        )

    def task_length(self, index, tasks, steps):
        return (index + 1) * steps  # As many epochs in each task.

    def before_task(self):
        return (core.restart_optimizer,)
