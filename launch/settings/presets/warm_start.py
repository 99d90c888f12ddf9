"""Warm starting: two phases (Ash and Adams, 2020; FIRE, 2026), and ten (Lee et al., 2024).

`full_reset` is the cold start in all of them, and Online the warm one.
"""

from typing import Any

from launch.settings.setting import USUAL_ADAM, Setting

_EACH_TASK = {"optimizer.restart": True, "optimizer.warmup": 0.1, "optimizer.clip": 0.5}
_EPOCH = 50_000 / 256


def _best(lr: float, own: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return {
        f"{method}.{name}": value
        for method, values in ({"online": {}, "full_reset": {}} | own).items()
        for name, value in ({"lr": lr} | values).items()
    }


# They train each phase until the training accuracy is 99%. Here each has a fixed number of epochs.
_ASH_AND_ADAMS = tuple(
    Setting(
        shift="warm_start",
        dataset="cifar10",
        model=model,
        methods=("online", "full_reset", "shrink_perturb"),
        configs=None,
        seeds=5,
        tasks=2,
        steps=round(epochs * 33_333 / 128),
        batch_size=128,
        validation=1 / 3,
        widths=(100, 100) if model == "mlp" else None,
        stem=3,
        initializer="uniform",
        scaling="symmetric",
        spaces={
            **USUAL_ADAM,
            "optimizer": "adam",
            "optimizer.restart": True,
            "lr": (3e-3, 1e-3, 3e-4, 1e-4),
            "l2": 0.0,
        },
        best=_best(1e-3, {"shrink_perturb": {"shrink": 0.4, "noise": 0.1}}),
    )
    for model, epochs in (("mlp", 150), ("resnet18", 50))
)

_PAIRS = (("cifar10", "resnet18"), ("cifar100", "vit"))

_FIRE = tuple(
    Setting(
        shift="warm_start:length=1.0:share=0.1",
        dataset=dataset,
        model=model,
        methods=("online", "full_reset", "fire", "dash"),
        configs=None,
        seeds=3,
        tasks=2,
        steps=round(100 * _EPOCH),
        batch_size=256,
        validation=0,
        stem=3,
        initializer="uniform",
        spaces={
            **USUAL_ADAM,
            **_EACH_TASK,
            "optimizer": "adam",
            "lr": (3e-3, 1e-3, 3e-4),
            "l2": 0.0,
        },
        best=_best(
            1e-3,
            {
                "fire": {"iterations": 10},
                "dash": {"alpha": 0.1 if model == "vit" else 0.3, "floor": 0.05},
            },
        ),
    )
    for dataset, model in _PAIRS
)

WARM_START = (*_ASH_AND_ADAMS, *_FIRE)

GROWING = tuple(
    setting.replace(
        shift=shift,
        methods=("online", "full_reset", "reset_head", "hare_tortoise"),
        seeds=5,
        tasks=10,
        spaces={
            **setting.spaces,
            "optimizer": "adamw",
            "optimizer.weight_decay": 0.05 if setting.model == "vit" else 1e-3,
        },
        best=_best(
            3e-3 if setting.model == "vit" else 1e-3,
            # The authors reset the trained network every ten epochs: here, those of the fifth task.
            {"reset_head": {}, "hare_tortoise": {"momentum": 0.999, "period": 1000}},
        ),
    )
    for setting in _FIRE
    for shift in ("growing:augment=true:noise=0.5", "growing:augment=true")
)
