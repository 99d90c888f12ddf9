"""python -m launch.tpu streams=[noisy,docs/examples/my_shift.py:GrowingNoisy]"""

import streams


class GrowingNoisy(streams.Shift):
    """The noisy shift, but each task keeps the earlier tasks' examples, and relabels them."""

    score_rule = "final"

    def __call__(self, base, index, tasks, generator):
        task = streams.Noisy()(base, index, tasks, generator)
        return task.replace(train=base.train[: (index + 1) * len(task.train)])
