"""The problems of Kumar et al. (2023), and a miniature in which plasticity is lost in seconds."""

from typing import Any

from launch.settings.setting import USUAL_ADAM, Setting

_DECADES = (1e-2, 1e-3, 1e-4, 1e-5)


def _setting(
    shift: str, dataset: str, model: str, tasks: int, steps: int, batch: int, best: dict[str, Any]
) -> Setting:
    """The authors' grid, where their baseline and their L2 are both Online here.

    Their figures are of Adam. Of its best values, few are published: the rest stay searched.
    """
    methods = ("online", "l2_init", "cbp", "redo", "layer_norm", "crelu")
    return Setting(
        shift=shift,
        dataset=dataset,
        model=model,
        methods=methods,
        configs=None,
        seeds=3,
        tasks=tasks,
        steps=steps,
        batch_size=batch,
        validation=0,
        widths=(100, 100) if model == "mlp" else None,
        initializer="uniform",
        scaling="symmetric" if dataset == "mnist" else "standard",
        spaces={
            "sgd.lr": (1e-2, 1e-3),
            "adam.lr": (1e-3, 1e-4),
            **USUAL_ADAM,
            "l2": 0.0,
            "online.l2": (0.0, *_DECADES),
            "l2_init.strength": _DECADES,
            "cbp.replacement_rate": (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6),
            "cbp.maturity": 100,
            "cbp.decay": 0.99,
            "redo.threshold": (0.0, 0.01, 0.1),
            "redo.period": (steps, 2 * steps, 5 * steps),
        },
        best={f"{method}.optimizer": "adam" for method in methods} | best,
    )


RANDOM_LABELS = (
    _setting("random_labels", "mnist", "mlp", 50, 30_000, 16, {"l2_init.strength": 0.01}),
    _setting("random_labels", "cifar10", "convnet2", 50, 30_000, 16, {}),
)
FIVE_PLUS_ONE = (
    _setting("five_plus_one", "cifar100", "convnet2", 30, 780, 32, {"online.lr": 1e-4}),
)

RANDOM_LABELS_QUICK = (
    Setting(
        shift="random_labels:examples=300",
        dataset="sample",
        model="mlp",
        methods=("online", "l2_init", "cbp"),
        configs=12,
        seeds=4,
        tasks=20,
        steps=600,
        batch_size=32,
        validation=0,
        widths=(32, 32, 32),
        pool=2,
        scaling="symmetric",
        measures=("diagnostics",),
        spaces={
            "optimizer": "adam",
            "adam.lr": (0.003, 0.001, 0.0003),
            **USUAL_ADAM,
            "l2": 0.0,
            "online.l2": (0.0, 0.001, 0.003, 0.01),
            "l2_init.strength": (0.1, 0.03, 0.01, 0.003),
            "cbp.replacement_rate": (0.01, 0.003, 0.001, 0.0003),
            "cbp.maturity": 10,
            "cbp.decay": 0.9,
        },
    ),
)
