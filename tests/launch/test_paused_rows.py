import pandas as pd
import pytest

import studies
from tests.launch import tiny


def test_load_adds_the_finished_tasks_of_paused_trials_on_request(tmp_path):
    tiny.stop(tmp_path, tiny.BLOCKS + 3)
    finished, seen = studies.load(tmp_path), studies.load(tmp_path, paused=True)
    assert len(finished) < len(seen) < len(tiny.unbroken())
    assert "unfinished trials" in " ".join(seen.attrs["notes"])
    key = [*studies.schema.TRIAL, "task"]
    later = tiny.unbroken().set_index(key)["test_accuracy"]
    now = seen.set_index(key)["test_accuracy"]
    pd.testing.assert_series_equal(now, later.loc[now.index], check_dtype=False)
    with pytest.raises(studies.InputError, match="sweep folder"):
        studies.load(finished, paused=True)
