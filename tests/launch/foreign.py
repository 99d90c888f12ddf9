"""Files of a user's own in a sweep folder, some with names close to those that a launch gives."""

import os

from studies import schema

NAMES = (
    "notes.txt",
    ".draft.partial",
    "checkpoints/epoch_10/weights.safetensors",
    "checkpoints/epoch_10/index.json",
    "checkpoints/last.pt",
    "models/final/0/_METADATA",
    "races/summary.parquet",
    "report/figure.png",
    "results/.table.partial",
    "results/broken.parquet",
    "running/notes.txt",
    "running/todo.json",
    "slurm/job.out",
)


def plant(folder, like):
    """Writes them, and a table with other scores for the trials of `like`. Returns them all."""
    files = {folder / name: f"The user's {name}".encode() for name in NAMES}
    wrong = like[list(schema.COLUMNS)].assign(test_accuracy=1.0)
    files[folder / "results/0_last_task.parquet"] = wrong.to_parquet()
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        os.utime(path, (0, 0))  # Old enough to pass for abandoned.
    return files


def untouched(files):
    return all(path.read_bytes() == it and not path.stat().st_mtime for path, it in files.items())
