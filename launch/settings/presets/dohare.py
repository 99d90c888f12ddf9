"""The problems of Dohare et al. (2024).

`best` holds what the authors ran or chose. Where they name no single value, their grid stays.
"""

from typing import Any

from launch.settings.setting import USUAL_ADAM, Setting

_MOMENTUM = {"optimizer": "sgd", "optimizer.momentum": 0.9}


def _sgd(lr: float, *methods: str) -> dict[str, Any]:
    values = {"optimizer": "sgd", "lr": lr}
    return {f"{method}.{name}": value for method in methods for name, value in values.items()}


SLOW_REGRESSION = (
    Setting(
        shift="slow_regression",
        dataset="bits",
        model="mlp",
        methods=("online", "cbp"),
        configs=None,
        seeds=100,
        tasks=100,
        steps=10_000,
        batch_size=1,
        validation=0,
        evaluation=0,
        widths=(5,),
        initializer="he_uniform",
        scaling="none",
        spaces={
            **USUAL_ADAM,
            "lr": (0.01, 0.003, 0.001),
            "l2": 0.0,
            "online.l2": (0.0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0),
            "cbp.replacement_rate": (1e-2, 1e-3, 1e-4, 1e-5, 1e-6),
            "cbp.decay": 0.99,
            "cbp.maturity": 10,  # The authors' config says 100, under a key that is never read.
            "cbp.utility": "adaptable",
            # Its noise has deviation lr sigma: 1e-6 to 0.1 at the published rate.
            "shrink_perturb_step.sigma": (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0),
            "shrink_perturb_step.weight_decay": 0.01,
        },
        best=_sgd(0.01, "online", "cbp") | {"online.l2": 0.0, "shrink_perturb_step.lr": 0.01},
    ),
)

PERMUTED_MNIST = (
    Setting(
        shift="permuted",
        dataset="mnist",
        model="mlp",
        methods=("online", "shrink_perturb_step", "cbp"),
        configs=None,
        seeds=30,
        tasks=800,
        steps=60_000,
        batch_size=1,
        validation=0,
        evaluation=0,
        widths=(2000, 2000, 2000),
        initializer="he_uniform",
        scaling="unit",
        spaces={
            **USUAL_ADAM,
            "lr": (0.01, 0.003, 0.001),
            "adam.lr": (1e-4, 5e-5, 3e-5),
            "l2": 0.0,
            "online.l2": (0.0, 1e-3, 1e-4, 1e-5),
            "cbp.replacement_rate": (1e-4, 1e-5, 1e-6),
            "cbp.decay": 0.99,
            "cbp.maturity": 100,
            "cbp.utility": "adaptable",
            # Its noise has deviation lr sigma: 1e-4 to 1e-6 at the published rate.
            "shrink_perturb_step.sigma": (0.0333, 0.00333, 0.000333),
            "shrink_perturb_step.weight_decay": 1e-4,
        },
        best=_sgd(0.003, "online", "cbp") | {"online.l2": 0.0, "shrink_perturb_step.lr": 0.003},
    ),
)

CLASS_PAIRS = (
    Setting(
        shift="class_pairs",
        dataset="cifar100",
        model="convnet3",
        methods=("online", "cbp"),
        configs=None,
        seeds=30,
        tasks=2000,
        steps=3000,
        batch_size=100,
        validation=0,
        initializer="uniform",
        spaces={
            **_MOMENTUM,
            "lr": (0.03, 0.01, 0.001),
            "l2": 0.0,
            "online.l2": (0.0, 3e-6, 1e-5),
            "cbp.replacement_rate": (1e-3, 3e-4, 1e-4),
            "cbp.decay": 0.99,
            "cbp.maturity": 100,
        },
        best=_sgd(0.01, "online", "cbp") | {"online.l2": 0.0, "cbp.replacement_rate": 3e-4},
    ),
)

INCREMENTAL_CIFAR = (
    Setting(
        shift="class_incremental",
        dataset="cifar100",
        model="resnet18",
        methods=("online", "reset_head", "full_reset", "cbp"),
        configs=None,
        seeds=5,
        tasks=20,
        steps=100_000,
        batch_size=90,
        stem=3,
        initializer="he_normal",
        spaces={
            **_MOMENTUM,
            "optimizer.decay": "steps",
            "lr": (0.1, 0.03, 0.01),
            "l2": 5e-4,
            "cbp.replacement_rate": (1e-4, 1e-5, 1e-6),
            "cbp.decay": 0.99,
            "cbp.maturity": 1000,
        },
        best=_sgd(0.1, "online", "reset_head", "full_reset", "cbp")
        | {"cbp.replacement_rate": 1e-5},
    ),
)
