"""A launch gives the studies what they need, and refuses at once what it cannot give."""

import pytest

import launch
from launch.planning import request
from launch.planning.request import Request
from launch.settings.parsing import check
from studies.table.needs import Needs
from tests.launch import tiny


def settings(**given):
    keys = check(given)
    asked = Request.of(keys.study, "none")
    return asked.settings(asked.preset(keys), keys)


def test_a_missing_column_is_found_before_training(tmp_path):
    keys = {"preset": "upgd-quick", "study": "generalization", "configs": 6, "methods": "sgdw"}
    with pytest.raises(launch.InputError, match=r"needs .*train_accuracy.*evaluation="):
        launch.run(**keys, out=tmp_path / "sweep")
    assert not (tmp_path / "sweep").exists()


def test_a_measure_that_stored_trials_lack_is_found_before_more_are_trained(tmp_path):
    tiny.stop(tmp_path, tiny.BLOCKS + 1)
    before = tiny.contents(tmp_path)
    with pytest.raises(launch.InputError, match=r"some trials lack.*Nothing was trained"):
        tiny.run(tmp_path, study="plasticity", preset="quick")
    assert tiny.contents(tmp_path) == before


@pytest.mark.parametrize(
    ("given", "method", "added"),
    [
        ({"study": "all"}, "crelu_matched", True),
        ({"study": "all", "methods": "online"}, "crelu_matched", False),
        ({"study": "crelu", "methods": "online"}, "crelu_matched", True),
        ({"study": "all", "preset": "paper-best"}, "crelu_matched", False),
        ({"study": "all", "preset": "paper-best", "configs": 2}, "crelu_matched", True),
        ({"study": "diagnostics"}, "full_reset", True),
        ({"study": "diagnostics", "preset": "paper-best"}, "full_reset", False),
    ],
)
def test_a_method_is_added_where_it_is_needed_and_can_be_trained(given, method, added):
    assert {method in setting.methods for setting in settings(**given)} == {added}


def test_a_new_study_gets_what_it_declares(monkeypatch):
    needs = Needs(methods=("redo",), shifts=("noisy",), measures=("utility",), preset="upgd-quick")
    monkeypatch.setattr(request, "needs_of", lambda _: needs)
    found = settings(study="seeds", methods="online")
    assert "noisy" in {setting.shift for setting in found}
    assert {(it.methods, it.measures[-1], it.batch_size) for it in found} == {
        (("online", "redo"), "utility", 1)
    }
    assert [it.shift for it in settings(study="seeds", streams="permuted")] == ["permuted"]
