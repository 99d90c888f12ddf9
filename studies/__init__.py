"""Studies of a results table: which method is better, and how much tuning it takes to find out.

Each study in `NAMES` is a module with a function `run`, and `studies.run` runs several at once.

Example:
    ```python
    import studies

    results = studies.load("runs/demo")
    report = studies.seeds.run(results)
    studies.run("all", results).write("runs/demo/report")
    ```
"""

from types import ModuleType

from studies import registry, schema
from studies.errors import InputError
from studies.reading.loading import load
from studies.registry import NAMES, run
from studies.report.report import Report
from studies.report.reports import Reports
from studies.resampling.stopping import settle

__all__ = ["NAMES", "InputError", "Report", "Reports", "load", "run", "schema", "settle"]
__version__ = "0.3.0"


def __getattr__(name: str) -> ModuleType:
    if name in NAMES:
        return registry.module(name)
    raise AttributeError(f"module 'studies' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *NAMES]
