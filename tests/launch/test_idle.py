"""What is asked for and cannot happen is said: an action that is never due, a missing measure."""

from unittest import mock

import pytest

import core
import launch

KEYS = {"configs": 2, "seeds": 2, "tasks": 2, "steps": 4, "batch_size": 8, "widths": [4], "pool": 7}
KEYS |= {"evaluation": 16, "measures": "none", "streams": ["permuted"]}
SGD = {"optimizer": "sgd", "lr": 0.1, "l2": 0.0}


class Rarely(core.Method):
    gap: int = core.searched(7, 8)

    def before_step(self, learner, step):
        return core.when(step.every(self.gap) | step.every(50), lambda it: it, learner)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"methods": [Rarely]}, "rarely first acts with every(50) and gap=8 in"),
        ({"methods": ["shrink_perturb"], "tasks": 1}, "first acts with tasks=1 in"),
        ({"hp": {"maturity": 8, "replacement_rate": 0.1}}, "cbp first acts with maturity=8 "),
        (
            {"hp": {"maturity": 1, "replacement_rate": 0.03}},
            "acts with replacement_rate=0.03 in",
        ),
        ({"hp": {"maturity": 1, "replacement_rate": 0.1}}, None),
    ],
)
def test_a_method_that_never_acts_is_named_before_training(keys, said, tmp_path, capsys):
    keys = KEYS | {"methods": ["cbp"], "out": tmp_path} | keys
    keys["hp"] = SGD | keys.get("hp", {})
    stop = mock.patch("launch.training.training.train", side_effect=launch.Stopped)
    with stop, pytest.raises(launch.Stopped):
        launch.run(**keys)
    printed = capsys.readouterr().out
    assert said in printed if said else "first acts" not in printed


def test_the_answer_says_what_never_acted_and_what_stored_trials_lack(tmp_path, capsys):
    keys = KEYS | {"methods": ["redo"], "out": tmp_path}
    keys["hp"] = SGD | {"period": [7, 8], "threshold": 100.0}
    table = launch.run(**keys)
    resets = table.groupby("hp.period")["units_reset"].sum()
    assert resets[7] > resets[8] == 0
    for notes in (table.attrs["notes"], launch.run(results=tmp_path).attrs["notes"]):
        (note,) = notes
        assert "redo first acts with period=8 in permuted-sample-mlp" in note
    capsys.readouterr()
    notes = launch.run(**keys | {"measures": "diagnostics", "points": 2}).attrs["notes"]
    printed = capsys.readouterr().out
    for what in ("the measure diagnostics", "points=2"):
        for text in (printed, " ".join(notes)):
            assert f"4 stored trials of redo began without {what}" in text
    assert "another out=" in notes[-1]
