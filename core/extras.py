"""Whether the packages of an optional extra are there."""

import importlib.util


def installed(package: str) -> bool:
    """Tells whether a package is there. A folder of logs under its name does not count."""
    spec = importlib.util.find_spec(package)
    return spec is not None and spec.has_location
