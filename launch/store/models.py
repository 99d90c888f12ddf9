"""The final weights that `keep_models=true` keeps, in `models/`, and the way back to a model."""

import contextlib
import os
from typing import Any

import jax
import jax.numpy as jnp
from etils import epath

import studies
from core import Design, Model, tuning
from core.engine import checkpoint
from core.engine.checkpoint import DamagedCheckpoint, Snapshot
from core.errors import InputError, unknown
from core.nn.initializers import INITIALIZERS
from core.nn.model import combined
from core.rule import Rule
from launch.planning.experiment import Trial
from launch.planning.plan import PackSpec
from launch.settings import components
from launch.settings.components import Component
from launch.store import archive, files
from launch.store.archive import Archive
from launch.store.folder import locate, manifest_of


class Models:
    """An index of `models/`."""

    def __init__(self, folder: epath.Path) -> None:
        self._folder = folder / "models"
        self._read: set[str] = set()
        self.archives: dict[Trial, Archive] = {}

    def refresh(self) -> None:
        """Takes in what has been written since the last time."""
        for path in files.listing(self._folder, archive.NAME):
            if path.name not in self._read:
                with contextlib.suppress(DamagedCheckpoint):  # Its trials count as not kept.
                    found = Archive.read(path)
                    self.archives |= dict.fromkeys(found.trials, found)
                    self._read.add(path.name)

    def store(self, spec: PackSpec, models: Model) -> None:
        """Keeps a finished pack's models, with what it takes to rebuild them without the data."""
        path, design = self._folder / spec.name, spec.experiment.design
        archive.remove(path)  # An unfinished one, or the same models.
        part = archive.save(
            path / "0",
            spec.steps,
            spec.trials,
            Snapshot(checkpoint.flatten(models), {}),
            input_shape=design.input_shape,
            outputs=design.outputs,
            configs={config.label: dict(config.values) for config in spec.configs},
        )
        Archive(path, spec.steps, [part]).commit()


def load_model(
    folder: str | os.PathLike[str],
    *,
    setting: str | None = None,
    method: Any = None,
    config: str | None = None,
    seed: int | None = None,
    model: Any = None,
) -> Model:
    """The Equinox model that a trial ended with, from a sweep run with `keep_models=true`.

    Name the trial as the results table does; what has only one value can be left out. A method or
    a `model` that is not built in is given as it was to the launch.

        model = launch.load_model("runs/demo", method="cbp", config=row.config, seed=0)
    """
    path = locate(os.fspath(folder))
    try:
        manifest = manifest_of(path)
    except studies.InputError as error:
        raise InputError(str(error)) from error
    kept = Models(path)
    kept.refresh()
    if not kept.archives:
        raise InputError(f"{path} has no kept models. Run its sweep with keep_models=true.")
    named = method is None or any(method == trial.method for trial in kept.archives)
    name = method if named else components.method(method).name
    trial = _find(list(kept.archives), setting=setting, method=name, config=config, seed=seed)
    found, identity = kept.archives[trial], manifest["settings"][trial.setting]
    (part,) = found.parts
    network = components.model(model or identity["model"])
    learner = components.method(method or trial.method)
    _check_not_namesake("model", network, identity["model_version"])
    _check_not_namesake("method", learner, manifest["methods"][trial.method])
    design = Design(
        network.cls,
        tuple(part.about["input_shape"]),
        outputs=part.about["outputs"],
        widths=tuple(identity["widths"]),
        initializer=INITIALIZERS[identity["initializer"]],
        stem=identity["stem"],
        vocabulary=identity.get("vocabulary"),
        native_convolutions=tuning.current().native_windows,
    )
    values = part.about["configs"][trial.config]
    rule = Rule.create(learner.cls, values)
    outline = rule.method.shape(design).outline
    try:
        models = checkpoint.unflatten(outline, found.load(part).state)
    except (DamagedCheckpoint, ValueError) as error:
        raise InputError(
            f"Cannot use the models in {found.path}: {error}. Delete that folder and run the sweep "
            "again with keep_models=true."
        ) from error
    row = part.trials.index(trial)
    return combined(jax.tree.map(lambda leaf: jnp.asarray(leaf[row]), models))


def _check_not_namesake(key: str, found: Component[Any], stored: int | str) -> None:
    """Refuses a built-in class in place of a user's own, whose version ends in a digest."""
    if "-" in str(stored) and "-" not in str(found.version):
        raise InputError(
            f"These trials used a {key} of your own, not the built-in {found.name}. Give {key}= as "
            "it was given to the launch."
        )


def _find(trials: list[Trial], **wanted: object) -> Trial:
    for field, value in wanted.items():
        present = sorted({getattr(trial, field) for trial in trials})
        if value is not None and value not in present:
            raise unknown(f"{field} among the kept models", value, map(str, present))
        trials = [trial for trial in trials if value in (None, getattr(trial, field))]
    for field in wanted:
        if len(present := sorted({getattr(trial, field) for trial in trials})) > 1:
            choices = ", ".join(map(repr, present))
            raise InputError(f"Several kept models match. Give {field}=, one of: {choices}.")
    return trials[0]
