"""What a shift may set: arguments, lengths, masks, augmentation, head, loss, protocol."""

import dataclasses
import json
from pathlib import Path
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import core
import launch
import streams
from launch.settings import components
from launch.settings.parsing import parse
from tests.harness import ADAM, TINY_MLP, Stepper, batches
from tests.launch.test_any_model import unbroken_and_resumed

PROTOCOL = f"{Path(__file__).parents[2]}/docs/examples/my_protocol.py:MoreClasses"
TINY = {"configs": 1, "seeds": 1, "tasks": 3, "steps": 40, "batch_size": 16, "widths": [8]}
TINY |= {"pool": 7, "evaluation": 128, "measures": "none", "methods": "online", "hp": ADAM}


class Clock(core.StepMeasure):
    """Means, over each task, of what a step says about its place."""

    names = ("task_index", "task_start", "length", "total", "adam_count", "hidden_gradient")

    def __call__(self, learner, step, feedback):
        hidden = jnp.where(step.objective.class_mask, 0, feedback.gradients.layers[-1].bias)
        values = step.task, step.task_start, step.task_steps, step.total_steps
        values = (*values, learner.optimizer_state.count, jnp.abs(hidden).sum())
        return {name: jnp.asarray(it, float) for name, it in zip(self.names, values, strict=True)}


@pytest.mark.slow
def test_a_class_incremental_protocol_runs_and_resumes_bit_for_bit(tmp_path):
    keys = TINY | parse([f"streams=[{PROTOCOL}:per_task=2]"]) | {"hp": ADAM | {"lr": 0.03}}
    table = unbroken_and_resumed(tmp_path, 3, **keys | {"measures": [Clock]})
    assert set(table["setting"]) == {"more_classes:per_task=2-sample-mlp"}
    assert table["steps"].tolist() == table["length"].tolist() == [40, 80, 120]
    assert table["task_index"].tolist() == [0, 1, 2]
    assert table["task_start"].tolist() == [0, 40, 120]
    assert table["total"].tolist() == [240] * 3
    assert table["adam_count"].tolist() == [20.5, 40.5, 60.5]  # It starts from 1 in each task.
    assert table["hidden_gradient"].tolist() == [0] * 3
    assert (table["test_accuracy"] > [0.7, 0.5, 0.4]).all()
    (identity,) = json.loads((tmp_path / "resumed/manifest.json").read_text())["settings"].values()
    assert (identity["shift_arguments"], identity["total_steps"]) == ({"per_task": 2}, 240)


class Spoil(core.Augmentation):
    def __call__(self, inputs, *, key):
        return jnp.full_like(inputs, 10 + jax.random.uniform(key))


class Absolute(core.Objective):
    names: ClassVar = ("loss", "size")

    def scores(self, outputs, targets):
        return {"loss": jnp.abs(outputs - targets).mean(1), "size": jnp.abs(outputs).mean(1)}


class Brightness(streams.Shift):
    """Predicts a number, from a zeroed head, on training inputs that the augmentation spoils."""

    def __call__(self, base, index, tasks, generator):
        targets = np.full((len(base.targets), 1), index + 1, np.float32)
        return base.replace(targets=targets, augmentation=Spoil())

    def head_size(self, base):
        return 1

    def objective(self, base):
        return Absolute()

    def before_task(self):
        return (core.zero_head,)


class Shown(core.StepMeasure):
    names = ("shown", "left")

    def __call__(self, learner, step, feedback):
        return {
            "shown": step.inputs.mean(),
            "left": (step.total_steps - step.task_start).astype(float),
        }


class Inspected(core.TaskMeasure):
    names = ("inspected",)

    def __call__(self, inspection):
        return {"inspected": inspection.inputs.mean()}


def test_the_protocol_follows_the_methods_own_hook_and_only_training_is_augmented(tmp_path):
    keys = TINY | {"streams": [Brightness], "methods": "full_reset", "hp": ADAM | {"lr": 0.0}}
    table = launch.run(**keys | {"measures": [Shown, Inspected], "seeds": 2}, out=tmp_path)
    assert table["parameters"].tolist() == [(16 + 1) * 8 + 8 + 1] * 6
    assert table["online_loss"].tolist() == table["test_loss"].tolist() == [1, 2, 3] * 2
    assert table["test_size"].tolist() == [0] * 6
    assert table["shown"].between(10.3, 10.7).all()
    assert table["shown"].nunique() == 6
    assert table["left"].tolist() == [120, 80, 40] * 2
    assert table["inspected"].abs().max() < 0.2


@pytest.mark.parametrize("injected", [False, True])
def test_a_restarted_schedule_keeps_the_moments(injected):
    class Scheduled(core.Method):
        def optimizer(self):
            sgd = optax.inject_hyperparams(optax.sgd) if injected else optax.sgd
            return sgd(lambda count: 0.5 ** count.astype(float), momentum=0.9)

    ours, data = Stepper(Scheduled, {}), batches(TINY_MLP, 3)
    for batch in data[:2]:
        ours.step(*batch)
    before = ours.learner = core.restart_schedule(ours.learner, ours.context(*data[2]))
    gradient = ours.step(*data[2]).gradients.layers[0].weight
    trace = optax.tree.get(before.optimizer_state, "trace").layers[0].weight
    assert np.abs(trace).max() > 0.01
    moved = before.model.layers[0].weight - ours.learner.model.layers[0].weight
    np.testing.assert_allclose(moved, 1.0 * (gradient + 0.9 * trace), atol=1e-6)


@dataclasses.dataclass
class Mine(streams.Stationary):
    size: int = 1
    noise: float = 0.5
    kind: str = "a"
    clean: bool = False


def test_arguments_name_a_shift_alike_from_the_command_line_and_from_python():
    typed = components.shift(f"{__name__}:Mine:noise=1:kind=007:size=1e3:clean=false")
    assert typed == components.shift(Mine(np.int64(1000), 1.0, "007"))
    assert typed.name == "mine:kind=007:noise=1.0:size=1000"
    assert components.shift(Mine()) == components.shift(Mine)
    assert components.shift(Mine).name == "mine"


def shift(**members):
    def call(self, base, index, tasks, generator):
        return base.replace(**members.get("task", {}))

    return type("Odd", (streams.Shift,), {"__call__": call} | members)


class Stock(core.MLP):
    def output_layers(self):
        return ()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (f"{__name__}:Mine:sise=2", "Did you mean 'size'"),
        (f"{__name__}:Mine:size=2.5", "Give a whole number"),
        (f"{__name__}:Mine:noise=nan", "Give a finite number"),
        (f"{__name__}:Mine:size=2:size=3", "twice"),
        (Mine(noise=[1]), "Give a finite number"),
        ("permuted:size=2", "takes no arguments"),
        (streams.Permuted(), "make it a dataclass"),
        (shift(__init__=lambda self, size: None), "needs size"),
        (shift(task_length=lambda *_: 0), "whole numbers of at least 1"),
        (shift(task={"steps": 7}), "Define task_length"),
        (shift(head_size=lambda *_: 2), "labels from 0 to 1 in every split"),
        (shift(task={"class_mask": np.arange(10) < 5}), "classes that its class_mask hides"),
        (shift(task={"class_mask": np.arange(3)}), "10 truth values"),
        (shift(objective=lambda *_: core.Regression()), r"targets of shape \(\d+, 10\)"),
        (shift(objective=lambda *_: "mse"), "must give a core.Objective"),
        (shift(before_task=lambda _: (lambda learner, step: None,)), "must return a Learner"),
        (shift(before_task=lambda _: (core.zero_head,)), "Stock names none.*output_layers"),
    ],
)
def test_a_shift_that_cannot_be_used_says_why(given, message, tmp_path):
    with pytest.raises(launch.InputError, match=message):
        launch.run(**TINY, model=Stock, streams=[given], out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
