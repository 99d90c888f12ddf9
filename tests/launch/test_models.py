import shutil

import jax.numpy as jnp
import optax
import pytest

import launch
from launch.planning.request import Request
from launch.prepared import Launch
from launch.settings import parsing
from tests.launch import tiny


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    out = tmp_path_factory.mktemp("kept")
    tiny.run(out, keep_models=True)
    return out


@pytest.mark.parametrize(("method", "seed"), [("cbp", 0), ("hare_tortoise", 1)])
def test_a_kept_model_gets_the_test_loss_of_its_last_row(kept, method, seed):
    row = tiny.unbroken().query("method == @method and seed == @seed and task == 2").iloc[1]
    model = launch.load_model(kept, method=method, config=row["config"], seed=seed)
    (experiment,) = Launch.of(parsing.check(tiny.KEYS), Request.of(None, "none")).experiments
    task = experiment.stream.task(seed, 2)
    test = task.test[: tiny.KEYS["evaluation"]]
    outputs = model(
        experiment.examples.viewed(jnp.asarray(test), task.view), training=False
    ).outputs
    loss = optax.softmax_cross_entropy_with_integer_labels(outputs, task.targets[test]).mean()
    assert float(loss) == pytest.approx(row["test_loss"], rel=1e-5)


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ({"seed": 0}, "Give method=, one of: 'cbp', 'hare_tortoise'"),
        ({"method": "online"}, "Unknown method among the kept models"),
        ({"method": "cbp", "seed": 9}, "Choose from: 0, 1"),
    ],
)
def test_a_vague_or_wrong_trial_is_refused_with_the_choices(kept, wanted, message):
    with pytest.raises(launch.InputError, match=message):
        launch.load_model(kept, **wanted)


def test_models_can_be_asked_for_later_without_touching_the_rows(kept, tmp_path):
    out = shutil.copytree(kept, tmp_path / "sweep", ignore=shutil.ignore_patterns("models"))
    trial = {"method": "cbp", "config": tiny.unbroken()["config"][0], "seed": 0}
    with pytest.raises(launch.InputError, match="keep_models=true"):
        launch.load_model(out, **trial)
    before = tiny.contents(out / "results")
    tiny.run(out, keep_models=True)
    assert tiny.contents(out / "results") == before
    assert launch.load_model(out, **trial) == launch.load_model(kept, **trial)
