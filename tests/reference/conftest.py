"""The outputs of the methods' original code, from the folder that $REFERENCE_DIR names."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_dir():
    folder = Path(os.environ.get("REFERENCE_DIR", Path(__file__).parents[3] / "shared/reference"))
    if not folder.is_dir():
        pytest.skip("no reference files: set REFERENCE_DIR to their folder")
    return folder
