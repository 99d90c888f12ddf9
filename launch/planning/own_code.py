"""The user's own classes in a sweep, and the digests that tell whether they have been edited."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from launch.planning.experiment import Experiment
from launch.settings.digest import Digest, digest
from studies.wording import listing

_BUILT_IN = ("core", "methods", "streams")


def digests(experiments: Sequence[Experiment]) -> dict[str, Digest]:
    """Returns a digest for each role that has own code, such as `method my_method`."""
    roles: dict[str, list[type]] = {}
    for entry in experiments:
        roles[f"model of {entry.name}"] = [entry.design.model]
        roles[f"shift of {entry.name}"] = [type(entry.stream.shift)]
        for method in (search.method for search in entry.searches):
            parts = (
                [cls for _, cls in getattr(method.cls, "kinds", ())] if "+" in method.name else []
            )
            roles[f"method {method.name}"] = parts or [method.cls]
    found = {}
    for role, classes in roles.items():
        if own := [digest(c) for c in classes if c.__module__.partition(".")[0] not in _BUILT_IN]:
            unseen = sorted({name for part in own for name in part.unseen})
            found[role] = Digest("+".join(part.value for part in own), unseen)
    return found


def unverified(code: Mapping[str, Digest], stored: Mapping[str, Any]) -> Iterator[str]:
    """Yields a note for each class whose edits a manifest of release 0.1.0 could not show."""
    begun = {*stored.get("methods", ()), *stored.get("settings", ())}
    for role, (_, unseen) in code.items():
        if unseen and role not in stored.get("code", ()) and role.rpartition(" ")[2] in begun:
            yield (
                f"The release that began this folder did not record what the {role} holds in a "
                f"{listing(unseen)}. If you have edited that since, use another folder with out=."
            )
