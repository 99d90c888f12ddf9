"""`python -m tests.launch.rounding` measures the figures behind the tolerances of `launch.check`.

It trains the check's cases on the CPU, with the inputs of every product and convolution rounded to
the bits of each precision, and prints how far 64 trials move.
"""

import contextlib
import dataclasses
import io
import tempfile
from pathlib import Path

import jax
import numpy as np
from jax._src.interpreters import mlir
from jax._src.lib.mlir.dialects import hlo

from launch.check import cases, jobs

BITS = {"float32": 22, "tf32": 10, "bfloat16": 7}
"""Of the fraction. Float32 loses one, which stands for sums that are taken in another order."""


@contextlib.contextmanager
def rounded(bits):
    def rounding(entry):
        def rule(context, *inputs, **options):
            sizes = {"exponent_bits": mlir.i32_attr(8), "mantissa_bits": mlir.i32_attr(bits)}
            return entry.rule(
                context, *(hlo.reduce_precision(it, **sizes) for it in inputs), **options
            )

        return dataclasses.replace(entry, rule=rule)

    rules = mlir._platform_specific_lowerings["cpu"]
    before = dict(rules)
    for primitive in (jax.lax.dot_general_p, jax.lax.conv_general_dilated_p):
        rules[primitive] = rounding(rules.get(primitive) or mlir._lowerings[primitive])
    jax.clear_caches()
    yield
    rules.clear()
    rules.update(before)
    jax.clear_caches()


def train(case, factor=1.0):
    hp = case.keys["hp"] | {"lr": [factor * rate for rate in case.keys["hp"]["lr"]]}
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        keys = jobs.case_keys(case, Path(out), 32, "float32")
        return jobs.train(keys | {"hp": hp, "measures": "none"})


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 1)
    for case in (cases.MLP, cases.RESNET, cases.GPT):
        exact = train(case)
        least = np.min(cases.gaps(train(case, 1.1), exact), axis=0)
        print(f"{case.name}, learning rates 10% too high: at least {least}", flush=True)
        for name, bits in BITS.items():
            with rounded(bits):
                most = np.max(cases.gaps(train(case), exact), axis=0)
            print(f"{case.name}, {name}: at most {most}", flush=True)
