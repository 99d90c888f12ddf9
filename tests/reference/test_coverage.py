"""No reference file is passed over."""

from pathlib import Path

from tests.reference.files import kind


def test_every_file_is_replayed(reference_dir):
    sources = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    files = sorted(reference_dir.glob("*.json"))
    assert files
    # A test claims a kind of file with `names(kind)`, or one file by its name.
    assert [path.name for path in files if f'"{kind(path)}"' not in sources] == []
