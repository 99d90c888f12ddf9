import json
from pathlib import Path

from tests.released.report_tables import contents


def test_every_released_file_and_column_of_the_report_is_still_there():
    released, now = json.loads(Path(__file__).with_name("report.json").read_text()), contents()
    assert len(released) == 13
    for study, files in released.items():
        for name, columns in files.items():
            assert set(columns) <= set(now[study][name]), f"{study}/{name}"
