"""The best configs of "Experimental Design for Nonstationary Optimization" (its Table 2).

The table's text has lost its method column, so methods are told by their hyperparameters and
their alphabetical order. That fails for three ResNet rows, which are left out: LayerNorm and
Online on the noisy shift share one row, and CBP's on the permuted shift is labelled as an MLP's.
"""

from typing import Any

from launch.settings.presets.design import METHODS, PAPER

_ROUNDED = (0.9995, 0.9999)
"""Both momenta that the table would print as 1.00."""


def _sgd(lr: float, l2: float = 0.0, **own: Any) -> dict[str, Any]:
    return {"optimizer": "sgd", "lr": lr, "l2": l2, **own}


def _adam(
    lr: float, l2: float, beta1: float, beta2: float, eps: float, **own: Any
) -> dict[str, Any]:
    return _sgd(lr, l2, beta1=beta1, beta2=beta2, eps=eps, **own) | {"optimizer": "adam"}


_TABLE = {
    ("mlp", "noisy"): {
        "cbp": _sgd(1e-4, 1e-4, replacement_rate=1e-5, maturity=100, decay=0.99),
        "crelu": _sgd(1e-4, 1e-4),
        "hare_tortoise": _adam(1e-5, 1e-4, 0.9, 0.999, 1e-8, momentum=_ROUNDED, period=1000),
        "l2_init": _sgd(1e-4, strength=1e-4),
        "layer_norm": _sgd(1e-5, 1e-4),
        "online": _sgd(1e-4, 1e-4),
        "redo": _sgd(1e-4, 1e-2, period=400, threshold=0.02),
        "shrink_perturb": _sgd(1e-2, shrink=0.4, noise=1e-3),
    },
    ("mlp", "permuted"): {
        "cbp": _sgd(1e-3, 1e-2, replacement_rate=1e-4, maturity=100, decay=0.99),
        "crelu": _adam(1e-5, 1e-2, 0.9, 0.9999, 1e-4),
        "hare_tortoise": _adam(1e-4, 1e-2, 0.9, 0.9999, 1e-8, momentum=0.999, period=200),
        "l2_init": _sgd(1e-2, strength=1e-2),
        "layer_norm": _sgd(1e-4),
        "online": _adam(1e-5, 1e-4, 0.9, 0.99, 1e-4),
        "redo": _sgd(1e-3, 1e-4, period=4000, threshold=0.2),
        "shrink_perturb": _sgd(1e-3, shrink=0.2, noise=1e-3),
    },
    ("mlp", "shuffled"): {
        "cbp": _adam(1e-5, 1e-2, 0, 0.999, 1e-8, replacement_rate=1e-3, maturity=1000, decay=0.999),
        "crelu": _adam(1e-3, 1e-2, 0.9, 0.9999, 1e-4),
        "hare_tortoise": _adam(1e-5, 1e-2, 0, 0.9999, 1e-16, momentum=_ROUNDED, period=4000),
        "l2_init": _sgd(1e-2, strength=1e-2),
        "layer_norm": _adam(1e-3, 1e-2, 0, 0.99, 1e-8),
        "online": _adam(1e-3, 1e-2, 0, 0.99, 1e-16),
        "redo": _adam(1e-3, 1e-2, 0, 0.999, 1e-16, period=4000, threshold=0.5),
        "shrink_perturb": _sgd(1e-2, shrink=0.8, noise=0.1),
    },
    ("resnet18", "noisy"): {
        "cbp": _adam(
            1e-4, 1e-4, 0, 0.999, 1e-16, replacement_rate=1e-6, maturity=10_000, decay=0.999
        ),
        "crelu": _adam(1e-3, 0, 0, 0.99, 1e-16),
        "hare_tortoise": _adam(1e-3, 1e-4, 0, 0.99, 1e-4, momentum=0.999, period=200),
        "l2_init": _adam(1e-5, 0, 0.9, 0.999, 1e-16, strength=1e-4),
        "redo": _adam(1e-3, 0, 0.9, 0.999, 1e-4, period=400, threshold=0.02),
        "shrink_perturb": _adam(1e-4, 0, 0.9, 0.99, 1e-4, shrink=0.4, noise=1e-3),
    },
    ("resnet18", "permuted"): {
        "crelu": _sgd(0.1, 1e-2),
        "hare_tortoise": _sgd(0.1, 1e-2, momentum=_ROUNDED, period=10_000),
        "l2_init": _sgd(0.1, strength=1e-3),
        "layer_norm": _sgd(1e-2, 1e-2),
        "online": _sgd(1e-2, 1e-2),
        "redo": _sgd(0.1, 1e-2, period=200, threshold=0.5),
        "shrink_perturb": _sgd(0.1, shrink=0.2, noise=0.1),
    },
    ("resnet18", "shuffled"): {
        "cbp": _sgd(0.1, 1e-2, replacement_rate=1e-6, maturity=100, decay=0.999),
        "crelu": _sgd(0.1, 1e-2),
        "hare_tortoise": _adam(1e-2, 1e-4, 0.9, 0.99, 1e-8, momentum=_ROUNDED, period=400),
        "l2_init": _sgd(0.1, strength=1e-3),
        "layer_norm": _sgd(0.1, 1e-2),
        "online": _adam(1e-3, 1e-2, 0, 0.99, 1e-8),
        "redo": _sgd(0.1, 1e-2, period=10_000, threshold=0.1),
        "shrink_perturb": _adam(1e-3, 0, 0.9, 0.9999, 1e-8, shrink=0.8, noise=0.1),
    },
}

PAPER_BEST = tuple(
    setting.replace(
        methods=tuple(method for method in METHODS if method in rows),
        configs=None,
        best={f"{method}.{name}": it for method, row in rows.items() for name, it in row.items()},
    )
    for setting in PAPER
    for rows in [_TABLE[setting.model, setting.shift]]
)
