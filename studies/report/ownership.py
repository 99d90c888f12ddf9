"""Which files in a report's folder an earlier report wrote, and a new one may replace.

A hidden record in the folder lists the SHA-256 digest of each file that was written. A file whose
content is not in the record is the user's, even if it began as ours.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping

from etils import epath

from studies.errors import InputError
from studies.store import atomic, earlier
from studies.text.wording import listing

PAGE = "index.html"
RECORD = ".plasticity-bench.json"

Record = dict[str, list[str]]
"""By path within the folder, the digests of the contents that are ours."""


def check(root: epath.Path, studies: Iterable[str] = ()) -> None:
    """Refuses a folder whose page, or an edited file of these studies, could not be replaced."""
    record, studies = _record(root), set(studies)
    _refuse_foreign(root, [PAGE, *(n for n in record if n.partition("/")[0] in studies)], record)


def write(root: epath.Path, files: Mapping[str, bytes]) -> None:
    """Writes the files in order, or none of them if that would replace one that is not ours."""
    record, new = _record(root), {name: [_digest(content)] for name, content in files.items()}
    # Until all are written, the old and the new content are both ours.
    both = record | {name: [*record.get(name, ()), *new[name]] for name in new}
    _refuse_foreign(root, files, both)
    atomic.write(root / RECORD, json.dumps(both).encode())
    for name, content in files.items():
        atomic.write(root / name, content)
    atomic.write(root / RECORD, json.dumps(record | new).encode())


def _refuse_foreign(root: epath.Path, names: Iterable[str], record: Record) -> None:
    def foreign(name: str) -> bool:
        path = root / name
        return path.exists() and (
            path.is_dir() or _digest(path.read_bytes()) not in record.get(name, ())
        )

    if found := list(filter(foreign, names)):
        raise InputError(
            f"The report would replace {listing(found)} in {root}, which it did not write or which "
            "you have edited. Move or rename that, or write the report to another folder (report=)."
        )


def _record(root: epath.Path) -> Record:
    try:
        stored = json.loads((root / RECORD).read_bytes())
        return {str(name): list(digests) for name, digests in stored.items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {name: [_digest((root / name).read_bytes())] for name in earlier.report_files(root)}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
