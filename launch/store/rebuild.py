"""`launch.load_model`: a callable model from kept weights or from a checkpoint."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from etils import epath

import studies
from core import MLP, Design, Model
from core.engine import checkpoint
from core.engine.checkpoint import DamagedCheckpoint
from core.errors import InputError, unknown
from core.nn.initializers import INITIALIZERS
from core.nn.model import combined
from core.random import seal_keys, unseal_keys
from core.rule import Rule
from launch.planning import own_code, start
from launch.planning.experiment import Trial
from launch.planning.pretrained import Pretrained
from launch.settings import arguments, components, keys, labels, parsing, presets
from launch.settings.components import Component
from launch.store import archive, files
from launch.store.archive import Archive, Part
from launch.store.folder import locate, manifest_of
from streams import datasets, inputs
from streams.datasets import hub
from studies.store.corrections import Names
from studies.store.manifest import Manifest
from studies.text.wording import listing


class _Saved(NamedTuple):
    """A trial's weights within task `task`, or at its end."""

    trial: Trial
    task: int
    ends_task: bool
    is_checkpoint: bool
    archive: Archive
    part: Part


def load_model(
    folder: str | os.PathLike[str],
    *,
    setting: str | None = None,
    method: Any = None,
    config: str | None = None,
    seed: int | None = None,
    model: Any = None,
    task: int | None = None,
    version: int | str | None = None,
    dataset: str | os.PathLike[str] | None = None,
    data: str | os.PathLike[str] | None = None,
) -> Model:
    """Loads a trial's Equinox model from a sweep folder.

    A finished trial has a model only if the sweep ran with `keep_models`. A paused or running trial
    has that of its newest checkpoint. Of `setting`, `method`, `config` and `seed`, give as many as
    it takes to pick one trial.

    Args:
        folder: The sweep's folder.
        setting: The trial's setting, as the results table names it.
        method: The trial's method, by name. Give a method of your own as you gave it to the launch.
        config: The trial's config, as the results table labels it.
        seed: The trial's seed.
        model: A model of your own, as you gave it to the launch. Leave out a built-in one.
        task: The task at whose end to take the model, counted from 0. It must have been kept, as
            with `keep_models=[0,4]`, or a checkpoint must fall on that step. By default the latest
            model is loaded.
        version: For a method of your own, what follows the `@` in the trials' name, such as 2 or
            `"uncorrected"`; 1 stands for the plain name. By default it is that of your code.
        dataset: The launch's `dataset`. It is read only for an old checkpoint that lacks the data's
            shape, and not for the built-in MLP.
        data: The launch's `data` folder, for the same case.

    Returns:
        The model. `model(inputs, training=False).outputs` gives its outputs on a batch.

    Raises:
        InputError: No stored model matches, several do, or the one that does cannot be read.

    Example:
        ```python
        import launch

        results = launch.run(methods="cbp", streams="permuted", keep_models=True, out="runs/demo")
        model = launch.load_model("runs/demo", config=results["config"].iloc[0], seed=0)
        ```
    """
    path = locate(os.fspath(folder))
    try:
        manifest = manifest_of(path)
    except studies.InputError as error:
        raise InputError(str(error)) from error
    if not (saved := list(_saved(path, manifest))):
        raise InputError(
            f"{path} has no kept models and no checkpoints. A sweep keeps its finished trials' "
            "models with keep_models=true, and first saves after checkpoint_every seconds (300)."
        )
    name, origin = method, None
    if method is not None and not (isinstance(method, str) and method in manifest.methods):
        origin = components.method(parsing.check({"methods": [method]}).methods[0])
        name = _name(origin, version, manifest)
    elif version is not None:
        if method is None:
            raise InputError("version= picks among the versions of one method. Give method= too.")
        name = _versioned(method, version)
    trial = _trial(saved, {"setting": setting, "method": name, "config": config, "seed": seed})
    identity = manifest.settings[trial.setting]
    found = _at([it for it in saved if it.trial == trial], task, identity["tasks"])
    origin = origin or components.method(manifest.origins.get(trial.method, trial.method))
    network = components.model(model or identity["model"])
    _check_not_namesake("model", network, identity["model_version"])
    _check_not_namesake("method", origin, manifest.methods[trial.method])
    about: dict[str, Any] = dict(found.part.about)
    if "configs" not in about:
        about = {"configs": {trial.config: labels.values(trial.config, origin.cls)}}
        about |= _sizes(found, identity, network.cls, dataset, data)
    rule = Rule.create(origin.cls, about["configs"][trial.config])
    design = Design(
        network.cls,
        tuple(about["input_shape"]),
        outputs=about["outputs"],
        widths=tuple(identity["widths"]),
        initializer=INITIALIZERS[identity["initializer"]],
        stem=identity["stem"],
        vocabulary=identity.get("vocabulary"),
        heads=identity.get("heads"),
    )
    return _rebuilt(found, rule, rule.method.shape(design))


def starting_point(given: keys.Keys) -> Model | Pretrained | epath.Path | None:
    """Returns what `start=` names: a sweep's kept model, a pretrained GPT-2, a file or a model."""
    if not isinstance(given.start, str):
        return given.start
    if given.start.endswith(start.SUFFIXES):
        return locate(given.start)
    # A mistyped path to a sweep also looks like a name on the Hub, where only text is sent to look.
    on_text = presets.for_text(given) or given.preset in presets.ON_TEXT
    if os.path.isfile(f"{given.start}/config.json") or (on_text and hub.is_name(given.start)):
        return Pretrained.open(given.start)
    # Only these words begin an argument, since the name of a setting may hold arguments too.
    folder, *picked = re.split(":(setting|method|config|seed|task)=", given.start)
    if not locate(folder).is_dir():
        raise InputError(
            f"start={folder} is no sweep's folder, and no file with one of the endings "
            f"{listing(start.SUFFIXES)}. A folder may be followed by :setting=, :method=, "
            ":config=, :seed= and :task=. With model=gpt, it may also be a pretrained GPT-2's "
            "folder or its name on the Hub, such as distilbert/distilgpt2."
        )
    trial: Any = {"task": "-1"} | dict(zip(picked[::2], picked[1::2], strict=True))
    trial |= {key: arguments.read(trial[key]) for key in ("seed", "task") if key in trial}
    stored = {it["model"] for it in manifest_of(locate(folder)).settings.values()}
    for model in given.model if isinstance(given.model, tuple) else (given.model,):
        found = components.model(model) if model else None
        if found and components.is_own(found.cls) and found.name in stored:
            return load_model(folder, **trial, model=model)  # The folder lacks the user's code.
    return load_model(folder, **trial)


def _name(method: Component[Any], version: int | str | None, manifest: Manifest) -> str:
    if version is not None:
        return _versioned(method.name, version)
    first, *others = own_code.stored_names(method, manifest)
    if others:
        raise InputError(
            f"{listing([first, *others])} have the same code, and differ in what it read. Give "
            "version=, the number after the @, or 1 for the plain name."
        )
    return first


def _versioned(name: str, version: int | str) -> str:
    return name if str(version) == "1" else f"{name}@{version}"


def _sizes(
    found: _Saved, identity: Mapping[str, Any], network: type[Model], dataset: Any, data: Any
) -> dict[str, Any]:
    """The shape of an input and the number of outputs, for a checkpoint that lacks them."""
    if network is MLP:
        with _usable(found):
            arrays, last = found.archive.load(found.part).state, len(identity["widths"])
        first, head = (arrays[f"learner-model-layers-{index}-weight"] for index in (0, last))
        return {"input_shape": first.shape[-1:], "outputs": head.shape[1]}
    if dataset is None and identity["dataset"] not in datasets.NAMES:
        raise InputError(
            f"{found.archive.path} was saved without the shape of the data. "
            "Give dataset= as it was given to the launch."
        )
    read = datasets.load(os.fspath(dataset or identity["dataset"]), data)
    shape = inputs.prepare(read, identity["pool"], "none").shape
    return {"input_shape": shape, "outputs": read.classes or read.train_targets.shape[-1]}


def _check_not_namesake(key: str, found: Component[Any], stored: int | str) -> None:
    """Refuses a built-in class in place of a user's own, whose version ends in a digest."""
    if "-" in str(stored).partition(" of ")[0] and "-" not in str(found.version):
        raise InputError(
            f"These trials used a {key} of your own, not the built-in {found.name}. Give {key}= as "
            "it was given to the launch."
        )


def _saved(path: epath.Path, manifest: Manifest) -> Iterator[_Saved]:
    for kind in ("models", "checkpoints"):
        for entry in files.listing(path / kind, archive.NAME):
            with contextlib.suppress(DamagedCheckpoint):  # It may be in the making.
                found = Archive.read(entry, Names(manifest.renamed))
                for part in found.parts:
                    for trial in found.shown(part):
                        # Where the task is not noted, all tasks have one length.
                        done, rest = divmod(found.step, manifest.settings[trial.setting]["steps"])
                        task = part.about.get("task", done - (not rest))
                        ends_task = part.about.get("ends_task", not rest)
                        yield _Saved(trial, task, ends_task, kind == "checkpoints", found, part)


def _trial(saved: list[_Saved], wanted: Mapping[str, object]) -> Trial:
    """The one trial that matches. If just one kept model does, paused trials do not count."""
    with contextlib.suppress(InputError):
        if kept := [it.trial for it in saved if not it.is_checkpoint]:
            return _find(kept, wanted)
    return _find([it.trial for it in saved], wanted)


def _find(trials: list[Trial], wanted: Mapping[str, object]) -> Trial:
    for field, value in wanted.items():
        present = sorted({getattr(trial, field) for trial in trials})
        if value is not None and value not in present:
            raise unknown(
                f"{field} among the kept models and checkpoints", value, map(str, present)
            )
        trials = [trial for trial in trials if value in (None, getattr(trial, field))]
    for field in wanted:
        if len(present := sorted({getattr(trial, field) for trial in trials})) > 1:
            choices = ", ".join(map(repr, present))
            raise InputError(f"Several kept models match. Give {field}=, one of: {choices}.")
    return trials[0]


def _at(saved: Iterable[_Saved], task: int | None, tasks: int) -> _Saved:
    """The weights at a task's end, or without a task the latest."""
    ordered = sorted(saved, key=lambda it: (-it.archive.step, it.is_checkpoint))
    if task is None:
        return ordered[0]
    if isinstance(task, bool) or task not in range(-tasks, tasks):
        raise InputError(f"task={task!r} is not valid. Give a whole number from 0 to {tasks - 1}.")
    if found := next((it for it in ordered if it.ends_task and it.task == task % tasks), None):
        return found
    ends = sorted({it.task for it in ordered if it.ends_task})
    others = f" It has those of task {listing(ends)}." if ends else ""
    if (newest := ordered[0]).is_checkpoint and not newest.ends_task:
        others += f" Without task=, you get its checkpoint from within task {newest.task}."
    raise InputError(
        f"This trial has no model from the end of task {task}.{others} To keep that one, run the "
        f"sweep with keep_models=[{task}]."
    )


def _rebuilt(found: _Saved, rule: Rule, design: Design) -> Model:
    outline: Any = design.outline
    if found.is_checkpoint:
        learner = jax.eval_shape(lambda it: seal_keys(rule.start(it)), outline)
        if not rule.method.defines("evaluated"):  # An earlier rule may have kept other state.
            learner = learner.replace(optimizer_state=None, memory=None)
        outline = {"learner": learner}
    with _usable(found):
        arrays = checkpoint.unflatten(outline, found.archive.load(found.part).state)
    row = found.archive.shown(found.part).index(found.trial)
    own = jax.tree.map(lambda leaf: jnp.asarray(leaf[row]), arrays)
    if found.is_checkpoint:
        learner = unseal_keys(own["learner"])
        own = rule.method.evaluated(learner) if rule.method.defines("evaluated") else learner.model
    return combined(own)


@contextlib.contextmanager
def _usable(found: _Saved) -> Iterator[None]:
    try:
        yield
    except (DamagedCheckpoint, ValueError) as error:
        mend = "Delete that folder and run the sweep again with keep_models=true."
        if found.is_checkpoint:
            mend = "A running launch may just have replaced it: try again."
        raise InputError(
            f"Cannot use the models in {found.archive.path}: {error}. {mend}"
        ) from error
