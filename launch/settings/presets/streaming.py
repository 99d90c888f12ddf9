"""The streaming problems of Elsayed and Mahmood (2024), and a miniature of them."""

from launch.settings.setting import Setting

# The names of each method's hyperparameters, then their published best values on MNIST, EMNIST,
# CIFAR-10 and mini-ImageNet. The authors' list of runs is followed where their tables differ.
_UPGD = ("lr", "sigma", "beta_utility", "weight_decay")
_CONSOLIDATION = ("lr", "kappa", "beta_weight", "beta_importance")
_PUBLISHED = {
    "upgd": (
        _UPGD,
        (0.01, 0.1, 0.9999, 0.01),
        (0.01, 0.001, 0.9, 0),
        (0.01, 0, 0.999, 0.0001),
        (0.01, 0.001, 0.9, 0),
    ),
    "upgd_nonprotecting": (
        _UPGD,
        (0.001, 0.1, 0.9, 0.01),
        (0.01, 0.01, 0.9999, 0.001),
        (0.01, 0, 0.999, 0.001),
        (0.01, 0.01, 0.999, 0.0001),
    ),
    "sgdw": (("lr", "weight_decay"), (0.001, 0.001), (0.01, 0.0001), (0.01, 0.001), (0.01, 0.001)),
    "adamw": (
        ("lr", "beta1", "beta2", "eps", "weight_decay"),
        (0.0001, 0, 0.99, 1e-8, 0),
        (0.0001, 0, 0.9999, 1e-8, 0.1),
        (0.001, 0, 0.9999, 1e-8, 0.01),
        (0.0001, 0.9, 0.9999, 1e-8, 0.1),
    ),
    "pgd": (("lr", "sigma"), (0.001, 0.05), (0.01, 0.005), (0.001, 0.005), (0.01, 0.005)),
    "shrink_perturb_step": (
        ("lr", "sigma", "weight_decay"),
        (0.001, 0.05, 0.01),
        (0.01, 0.005, 0.001),
        (0.01, 0.005, 0.001),
        (0.01, 0.005, 0.001),
    ),
    "s_ewc": (
        _CONSOLIDATION,
        (0.001, 0.001, 0.99, 0.9999),
        (0.01, 1, 0.999, 0.999),
        (0.01, 10, 0.999, 0.9999),
        (0.01, 1, 0.999, 0.999),
    ),
    "s_mas": (
        _CONSOLIDATION,
        (0.001, 0.1, 0.999, 0.9999),
        (0.01, 10, 0.999, 0.999),
        (0.01, 10, 0.999, 0.9999),
        (0.01, 10, 0.999, 0.999),
    ),
    "s_si": (
        _CONSOLIDATION,
        (0.001, 0.1, 0.999, 0.9999),
        (0.01, 0.1, 0.9, 0.9),
        (0.001, 0.01, 0.99, 0.99),
        (0.01, 0.01, 0.99, 0.9),
    ),
    "s_rwalk": (
        _CONSOLIDATION,
        (0.001, 10, 0.999, 0.99),
        (0.01, 0.1, 0.999, 0.9),
        (0.001, 10, 0.999, 0.9),
        (0.01, 0.1, 0.999, 0.99),
    ),
}


def _best(problem: int) -> dict[str, float]:
    return {
        f"{method}.{name}": value
        for method, (names, *values) in _PUBLISHED.items()
        for name, value in zip(names, values[problem], strict=True)
    }


_PROBLEMS = tuple(
    Setting(
        shift=shift,
        dataset=dataset,
        model=model,
        methods=tuple(_PUBLISHED),
        configs=None,
        seeds=20,
        tasks=1_000_000 // steps,
        steps=steps,
        batch_size=1,
        validation=0,
        evaluation=0,
        widths=(300, 150) if model == "mlp" else None,
        initializer="uniform",
        scaling="symmetric",
        best=_best(problem),
    )
    for problem, (shift, dataset, model, steps) in enumerate(
        [
            ("permuted", "mnist", "mlp", 5000),
            ("shuffled", "emnist", "mlp", 2500),
            ("shuffled", "cifar10", "cnn", 2500),
            ("shuffled", "mini_imagenet", "mlp", 2500),
        ]
    )
)

# Far fewer steps call for larger learning rates and shorter memories than the paper's.
_SHORT_BETAS = (0.99, 0.999)
_SHORT_SPACES = {
    "lr": (0.02, 0.01),
    "sigma": (0.001, 0.01, 0.1),
    "weight_decay": (0.0, 0.001, 0.01),
    "kappa": (1.0, 0.1, 0.01),
    "beta_utility": (0.9, 0.99, 0.999),
    "beta_weight": _SHORT_BETAS,
    "beta_importance": _SHORT_BETAS,
    "eps": 1e-8,
    "upgd.lr": (0.04, 0.02),
    "adamw.lr": (0.003, 0.001),
    "upgd_adam.lr": (0.003, 0.001),
}

_MINIATURES = tuple(
    _PROBLEMS[0].replace(
        shift=shift,
        dataset="sample",
        configs=4,
        seeds=4,
        tasks=12,
        steps=500,
        widths=(32, 16),
        pool=2,
        measures=("plasticity",),
        spaces=_SHORT_SPACES,
        best={},
    )
    for shift in ("permuted", "shuffled")
)

# Nothing shifts here: the 2,000 steps are cut into tasks to give the correlations a curve.
_UTILITY = _PROBLEMS[0].replace(
    shift="stationary",
    dataset="sums",
    methods=("sgdw",),
    configs=1,
    seeds=30,
    tasks=20,
    steps=100,
    widths=(50,),
    measures=("utility",),
    spaces={"sgdw.lr": 0.01, "sgdw.weight_decay": 0},
    best={},
)

UPGD = (*_PROBLEMS, _UTILITY)
UPGD_QUICK = (*_MINIATURES, _UTILITY)
