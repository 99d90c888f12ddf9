"""`hp.NAME=log:LOW:HIGH` and `linear:LOW:HIGH` give a range wherever a value can stand."""

import numpy as np
import pytest

from core import InputError, LogUniform, Uniform
from launch.settings import components, configs, pinning
from launch.settings.parsing import check, parse
from launch.settings.presets.design import SMALL


def drawn(given, name, method="online", paired=True):
    setting = SMALL[0].replace(configs=200, paired=paired)
    searched = pinning.searched(components.methods([method])[0], check(given).hp or {}, ())
    return [float(config.values[name]) for config in configs.draw("demo", setting, *searched)]


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize(
    ("text", "python", "median"),
    [("log:1e-4:1", LogUniform(1e-4, 1), 0.01), ("linear:0:1", Uniform(0, 1), 0.5)],
)
def test_a_range_is_drawn_alike_however_it_is_given(tmp_path, text, python, median, paired):
    (tmp_path / "keys.yaml").write_text(f"hp:\n  lr: {text}\n")
    rates = drawn({"hp": {"lr": python}}, "lr", paired=paired)
    assert python.low <= min(rates) < max(rates) <= python.high
    assert np.mean(np.less(rates, median)) == pytest.approx(0.5, abs=0.1)
    for given in (parse([f"hp.lr={text}"]), {"hp": {"lr": text}}, {"file": tmp_path / "keys.yaml"}):
        assert drawn(given, "lr", paired=paired) == rates
    pinned = drawn({}, "lr", f"wide=online:lr={text}", paired)
    assert np.mean(np.less(pinned, median)) == pytest.approx(0.5, abs=0.1)


def test_whole_numbers_stay_whole_and_a_narrow_range_keeps_its_digits():
    assert set(drawn(parse(["hp.redo.period=linear:3:6"]), "period", "redo")) == {3, 4, 5, 6}
    assert len(set(drawn(parse(["hp.lr=linear:0.999:0.9999"]), "lr"))) > 100


@pytest.mark.parametrize(
    "text", ["log:0:1", "log:1:0.1", "linear:1:1", "linear:0:inf", "log:a:b", "log:1", "lin:0:1"]
)
def test_a_wrong_range_is_refused_with_the_form_of_a_right_one(text):
    with pytest.raises(InputError, match=f"hp.lr={text} is not a range. Write log:LOW:HIGH"):
        drawn(parse([f"hp.lr={text}"]), "lr")


def test_a_range_must_hold_valid_values_only():
    with pytest.raises(InputError, match="at least 0"):
        drawn(parse(["hp.lr=linear:-1:1"]), "lr")
