"""No reference file is passed over, and a replay fails on numbers that the method does not give."""

import importlib
import json
import random
from pathlib import Path

import pytest


def replays():
    """The tests here that take the `name` of a reference file, with the names that they get."""
    modules = [f"tests.reference.{path.stem}" for path in Path(__file__).parent.glob("test_*.py")]
    return {
        test: mark.args[1]
        for module in map(importlib.import_module, sorted(set(modules) - {__name__}))
        for name, test in vars(module).items()
        if name.startswith("test_")
        for mark in getattr(test, "pytestmark", ())
        if mark.name == "parametrize" and mark.args[0] == "name"
    }


def test_every_file_is_given_to_a_test(reference_dir):
    files = {path.name for path in reference_dir.glob("*.json")}
    assert files
    assert files - {name for names in replays().values() for name in names} == set()


@pytest.mark.usefixtures("float64")
def test_each_replay_notices_a_change_of_one_part_in_a_million(reference_dir, tmp_path):
    present = {test: it[0] for test, it in replays().items() if (reference_dir / it[0]).exists()}
    assert len(present) >= 4
    shares = random.Random(0)
    for test, name in present.items():
        text = (reference_dir / name).read_text()
        # Each number moves by its own amount: a reset would not notice all weights being scaled.
        changed = json.loads(text, parse_float=lambda it: float(it) * (1 + 1e-6 * shares.random()))
        (tmp_path / name).write_text(json.dumps(changed))
        with pytest.raises(AssertionError, match="Not equal to tolerance"):
            test(tmp_path, name)
