"""The leaderboard: every general-purpose method, in four settings that two CPU cores can afford.

Each method searches the same learning rates, times four values of its main hyperparameter. A method
that has none searches the weight of an L2 penalty, as Online does.
"""

from typing import Any

from launch.settings.presets.control import CARTPOLE_QUICK
from launch.settings.presets.kumar import RANDOM_LABELS_QUICK
from launch.settings.presets.language import LANGUAGE_QUICK
from launch.settings.setting import USUAL_ADAM, Setting

_RATES, _L2 = (1e-3, 3e-3, 1e-2, 3e-2), (0.0, 1e-4, 1e-3, 1e-2)
_DORMANT = {"threshold": (0.01, 0.03, 0.1, 0.3), "period": 100}
_SGD_RATES = (1.0, 0.3, 0.1, 0.03)
_SEARCHED: dict[str, dict[str, Any]] = {
    "online": {},
    "l2_init": {"strength": (1e-4, 1e-3, 1e-2, 1e-1)},
    "spectral": {"strength": (1e-4, 1e-3, 1e-2, 1e-1)},
    "parseval": {"strength": (1e-5, 1e-4, 1e-3, 1e-2)},
    "weight_clipping": {"kappa": (1.0, 2.0, 3.0, 5.0)},
    "layer_norm": {},
    "normalize_project": {},
    "crelu": {},
    "fourier": {},
    "leaky_relu": {"slope": (0.1, 0.3, 0.6, 0.9)},
    "aid": {"p": (0.7, 0.8, 0.9, 0.99)},
    "cbp": {"replacement_rate": (3e-4, 1e-3, 3e-3, 1e-2), "maturity": 100, "decay": 0.99},
    "redo": _DORMANT,
    "regrama": _DORMANT,
    "snr": {"quantile": (0.5, 0.9, 0.99, 0.999), "update_every": 1},
    "shrink_perturb": {"shrink": (0.2, 0.4, 0.6, 0.8), "noise": 0.5},
    "fire": {"iterations": (1, 2, 5, 10)},
    "dash": {"floor": (0.05, 0.1, 0.3, 0.6), "alpha": 0.3},
    "reset_head": {},
    "injection": {"after": (0.1, 0.25, 0.5, 0.75)},
    "hare_tortoise": {"momentum": (0.9, 0.99, 0.999, 0.9999), "period": 100},
    "trac": {},
    "upgd": {"lr": _SGD_RATES, "weight_decay": (0.0, 1e-3, 1e-2, 1e-1)}
    | {"sigma": 0.01, "beta_utility": 0.99},
    "full_reset": {},
}


def _setting(
    base: Setting,
    rates: tuple[float, ...],
    l2: tuple[float, ...],
    moved: dict[str, tuple[float, ...]],
    **changes: Any,
) -> Setting:
    """Returns a quick preset's setting with the leaderboard's methods and search spaces.

    `moved` has the ranges that were extended in this setting, because the best config lay at their
    end and led by more than the margin. Each drops values at its other end, so budgets stay equal.
    """
    spaces = {key: it for key, it in base.spaces.items() if key in base.stream.space()}
    spaces |= {"optimizer": "adam", "adam.lr": rates, "l2": 0.0, **USUAL_ADAM}
    for method, own in _SEARCHED.items():
        spaces |= {f"{method}.{name}": values for name, values in (own or {"l2": l2}).items()}
    return base.replace(
        methods=tuple(_SEARCHED), configs=16, seeds=4, measures=(), spaces=spaces | moved
    ).replace(**changes)


_AID = {"aid.p": (0.8, 0.9, 0.99, 0.999)}
_DASH = {"dash.floor": (0.3, 0.6, 0.8, 0.95)}
_FIRE = {"fire.iterations": (2, 5, 10, 20)}
_LEAKY = {"leaky_relu.slope": (0.01, 0.1, 0.3, 0.6)}

# A margin is at most a fifth of what a tuned Online lost to a fresh network in a pilot of the two.
LEADERBOARD = (
    _setting(
        RANDOM_LABELS_QUICK[0],
        _RATES,
        _L2,
        _AID | _DASH | _FIRE,
        shift="random_labels:examples=200",
        steps=400,
        margin=0.05,
    ),
    _setting(
        RANDOM_LABELS_QUICK[0],
        _RATES,
        (0.0, 1e-3, 1e-2, 1e-1),
        _DASH
        | {
            "shrink_perturb.shrink": (0.4, 0.6, 0.8, 0.9),
            "injection.after": (0.05, 0.1, 0.25, 0.5),
        },
        shift="shuffled",
        tasks=60,
        steps=150,
        evaluation=500,
        margin=0.005,
    ),
    _setting(
        LANGUAGE_QUICK[0],
        _RATES,
        (0.0, 0.01, 0.1, 0.3),
        (_AID | _FIRE | _LEAKY)
        | {
            "cbp.replacement_rate": (1e-3, 3e-3, 1e-2, 3e-2),
            "injection.after": (0.25, 0.5, 0.75, 0.9),
        }
        | {
            "parseval.strength": (1e-4, 1e-3, 1e-2, 1e-1),
            "weight_clipping.kappa": (0.25, 0.5, 1, 2),
        },
        shift="renamed_tokens:rows=32",
        dataset="tiny_shakespeare",
        tasks=12,
        steps=120,
        batch_size=4,
        measures=("retention",),
        margin=0.03,
    ),
    _setting(
        CARTPOLE_QUICK[0],
        (3e-4, 1e-3, 3e-3, 1e-2),
        _L2,
        (_AID | _LEAKY)
        | {
            "l2_init.strength": (1e-5, 1e-4, 1e-3, 1e-2),
            "parseval.strength": (1e-6, 1e-5, 1e-4, 1e-3),
        },
        tasks=16,
        steps=1500,
        margin=10.0,
    ),
)
