"""python -m launch.tpu measures=[diagnostics,docs/examples/my_measure.py:Sparsity]"""

import core


class Sparsity(core.TaskMeasure):
    """The share of the last hidden layer's activations that are zero."""

    names = ("sparsity",)

    def __call__(self, inspection):
        return {"sparsity": (inspection.forward.activations[-1] == 0).mean(dtype=float)}
