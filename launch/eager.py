"""`eager=true`: one trial per pack, step by step, on arrays that print and breakpoints can see."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from core import trial
from core.keys import unseal_keys
from core.pack import stack
from launch import rows
from launch.plan import Job
from launch.progress import console
from streams.loader import blocks


def run(jobs: Sequence[Job]) -> pd.DataFrame:
    """Trains each job's first trial without jit, vmap or pmap. Errors keep their tracebacks."""
    say, tables = console().print, []
    say("Eager mode: the first trial of each pack, slowly. Nothing is stored.")
    for job in jobs:
        with jax.disable_jit():
            tables.append(_train(job.part(job.configs[:1], job.seeds[:1])))
        last = tables[-1].iloc[-1]
        say(
            f"  {last['setting']} {last['method']} {last['config']}: loss {last['online_loss']:.4g}"
        )
    return pd.concat(tables, ignore_index=True)


def _train(job: Job) -> pd.DataFrame:
    problem, stream, seed = job.problem, job.experiment.stream, jnp.int32(job.seeds[0])
    rule = jax.tree.map(lambda leaf: jnp.asarray(leaf[0]), stack(job.rules))
    examples, history = jax.device_put(job.experiment.examples), {}
    state = trial.start(problem, trial.initial_model(problem.design, seed), rule)
    initial = state.learner.model
    for block in blocks(stream, job.seeds, min(stream.steps, 1000)):
        position = trial.Position(jnp.int32(block.start), jnp.bool_(block.starts_task))
        state = trial.train(problem, state, rule, seed, block.batches[0], examples, position)
        for exam in block.exams:
            found = state.tally.means(stream.steps) | {"units_reset": state.learner.units_reset}
            if exam.examined:
                model = rule.method.evaluated(unseal_keys(state.learner))
                scores = trial.score(problem.objective, model, exam, examples)
                found |= {k: score for k, score in scores.items() if k.startswith(exam.examined)}
            if problem.task_measures:
                found |= trial.inspect(problem, state.learner.model, initial, exam.sample, examples)
            found, diverged = jax.tree.map(np.atleast_1d, (found, state.diverged))
            history = rows.extend(history, found, diverged)
    return rows.table(job, history)
