"""The sweep of "Experimental Design for Nonstationary Optimization", and two short forms of it."""

from launch.settings.setting import Setting

SHIFTS = ("shuffled", "permuted", "noisy")
METHODS = (
    "online",
    "l2_init",
    "layer_norm",
    "crelu",
    "redo",
    "hare_tortoise",
    "shrink_perturb",
    "cbp",
)

PAPER = tuple(
    Setting(
        shift=shift,
        dataset=dataset,
        model=model,
        methods=METHODS,
        configs=40,
        seeds=seeds,
        tasks=10 if shift == "noisy" else tasks,
        steps=steps,
        batch_size=256,
        measures=("diagnostics",),
    )
    for dataset, model, seeds, tasks, steps in (
        ("cifar10", "mlp", 20, 100, 100_000),
        ("cifar100", "resnet18", 10, 30, 20_000),
    )
    for shift in SHIFTS
)

# At these lengths the paper's periods and rates would never fire, and its small learning rates
# would never learn.
_SHORT_SPACES = {
    "sgd.lr": (0.3, 0.1, 0.03),
    "adam.lr": (0.03, 0.01, 0.003, 0.001),
    "redo.period": (10, 25, 50, 100),
    "hare_tortoise.period": (10, 25, 50, 100),
    "hare_tortoise.momentum": (0.5, 0.8, 0.9, 0.95),
    "cbp.decay": (0.9, 0.99),
    "cbp.maturity": (10, 30, 100),
    "cbp.replacement_rate": (1e-2, 3e-3, 1e-3, 3e-4),
    "regrama.period": (10, 25, 50, 100),
    "upgd.lr": (0.3, 0.1),
    "upgd.sigma": (0.001, 0.01, 0.1),
    "upgd.beta_utility": (0.9, 0.99, 0.999),
    "upgd.weight_decay": (0, 0.001, 0.01),
}

QUICK = tuple(
    Setting(
        shift=shift,
        dataset="sample",
        model="mlp",
        methods=METHODS,
        configs=6,
        seeds=8,
        tasks=5,
        steps=100,
        batch_size=32,
        evaluation=500,
        widths=(32, 32, 32),
        pool=2,
        measures=("diagnostics",),
        spaces=_SHORT_SPACES,
    )
    for shift in SHIFTS
)

SMALL = tuple(
    setting.replace(
        dataset="fashion_mnist",
        configs=20,
        seeds=8,
        tasks=10 if setting.shift == "noisy" else 20,
        steps=250,
        evaluation=2000,
    )
    for setting in QUICK
)
