"""Fixtures that read a user's table from a file."""

import shlex

import pandas as pd
import pytest
import yaml

import studies


@pytest.fixture
def load(tmp_path):
    def load(content, **keys):
        written = content if isinstance(content, str) else pd.DataFrame(content).to_csv(index=False)
        (tmp_path / "export").write_text(written)
        return studies.load(tmp_path / "export", **keys)

    return load


@pytest.fixture
def proposed(load):
    """The keys that the refusal of a table proposes."""

    def proposed(content, **keys):
        with pytest.raises(studies.InputError, match="guess: ") as error:
            load(content, **keys)
        arguments = shlex.split(str(error.value).split("guess: ")[1])
        return {key: yaml.safe_load(value) for key, value in (a.split("=", 1) for a in arguments)}

    return proposed
