"""What a launch says of its size and its search spaces."""

from unittest import mock

import launch
from launch.planning import overview
from launch.planning.request import Request
from launch.prepared import Launch
from launch.settings import parsing
from tests.launch import tiny

SGD = {"optimizer": "sgd", "lr": [0.1, 0.01], "l2": 0}


def test_the_printed_size_multiplies_to_the_number_of_trials():
    def sizes(**given):
        sweep = Launch.of(parsing.check(tiny.KEYS | given), Request.of(None, "none"))
        return sweep.trial_count, list(overview.sizes(sweep.experiments[0]))

    trials, (line,) = sizes()
    assert f"2 methods x 3 configs x 2 seeds = {trials} trials" in line
    trials, (line, note) = sizes(methods=["online", "l2_init"], hp=SGD)
    assert f"5 configs of 2 methods x 2 seeds = {trials} trials" in line
    assert note.endswith("fewer than 3 configs: online has 2.")


def test_a_dry_run_lists_what_is_searched_and_what_is_fixed(tmp_path, capsys):
    hp = {"optimizer": "sgd", "lr": "log:0.001:0.1", "strength": [0.5, 1], "online.l2": [0, 0.01]}
    with mock.patch("launch.planning.estimate.dry_run"):
        launch.run(
            **tiny.KEYS
            | {"methods": ["online", "l2_init"], "streams": ["permuted", "noisy"], "hp": hp},
            dry_run=True,
            track="tensorboard",
            out=tmp_path,
        )
    assert capsys.readouterr().out.splitlines()[-7:] == [
        "Search spaces in permuted-sample-mlp and noisy-sample-mlp:",
        "  online with sgd",
        "    searched  lr=log:0.001:0.1 l2=[0,0.01]",
        "    fixed     nothing",
        "  l2_init with sgd",
        "    searched  lr=log:0.001:0.1 strength=[0.5,1]",
        "    fixed     l2=0",
    ]
    assert not list(tmp_path.iterdir())
