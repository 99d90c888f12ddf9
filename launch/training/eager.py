"""`eager=true`: one trial per pack, step by step, on arrays that print and breakpoints can see."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from core.engine import trial
from core.engine.pack import stack
from core.random import unseal_keys
from launch.planning.plan import PackSpec
from launch.runtime.progress import console
from launch.store import rows
from streams.loader import blocks


def run(specs: Sequence[PackSpec]) -> pd.DataFrame:
    """Trains each pack's first trial without jit, vmap or pmap. Errors keep their tracebacks."""
    say, tables = console().print, []
    say("Eager mode: the first trial of each pack, slowly. Nothing is stored.")
    for spec in specs:
        with jax.disable_jit():
            tables.append(_train(spec.part(spec.configs[:1], spec.seeds[:1])))
        last = tables[-1].iloc[-1]
        say(
            f"  {last['setting']} {last['method']} {last['config']}: loss {last['online_loss']:.4g}"
        )
    return pd.concat(tables, ignore_index=True)


def _train(spec: PackSpec) -> pd.DataFrame:
    problem, stream, seed = spec.problem, spec.experiment.stream, jnp.int32(spec.seeds[0])
    rule = jax.tree.map(lambda leaf: jnp.asarray(leaf[0]), stack(spec.rules))
    examples, history = jax.device_put(spec.experiment.examples), {}
    state = trial.start(problem, trial.initial_model(problem.design, seed), rule)
    initial = state.learner.model
    for block in blocks(stream, spec.seeds, min(stream.steps, 1000)):
        position = trial.Position(jnp.int32(block.start), jnp.bool_(block.starts_task))
        state = trial.train(problem, state, rule, seed, block.batches[0], examples, position)
        for eval_set in block.eval_sets:
            found = state.tally.means(stream.steps) | {"units_reset": state.learner.units_reset}
            if eval_set.examined:
                model = rule.method.evaluated(unseal_keys(state.learner))
                scores = trial.score(problem.objective, model, eval_set, examples)
                found |= {
                    k: score for k, score in scores.items() if k.startswith(eval_set.examined)
                }
            if problem.task_measures:
                found |= trial.inspect(
                    problem, state.learner.model, initial, eval_set.sample, examples
                )
            found, diverged = jax.tree.map(np.atleast_1d, (found, state.diverged))
            history = rows.extend(history, found, diverged)
    return rows.table(spec, history)
