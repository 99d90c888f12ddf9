"""PPO with a new offset of the observations in each task, as in C-CHAIN's code for CartPole."""

from launch.settings.setting import Setting
from streams.rl.stream import EnvironmentStream

_UPDATES = 125
"""The updates on one rollout: 5 epochs of 25 batches."""
_SHARED = {
    "optimizer": "adam",
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "l2": 0.0,
    "ppo.reward_scale": 0.05,
}
_METHODS = ("online", "l2_init", "full_reset")

CARTPOLE = (
    Setting(
        shift="offset",
        dataset="CartPole-v1:episode_steps=400",
        stream=EnvironmentStream,
        model="actor_critic",
        methods=_METHODS,
        configs=None,
        seeds=6,
        tasks=10,
        steps=200 * _UPDATES,
        batch_size=32,
        validation=0,
        evaluation=0,
        initializer="uniform",
        scaling="none",
        spaces=_SHARED | {"adam.lr": (3e-3, 1e-3, 3e-4, 1e-4)},
        # L2 Init's strength is not among the published values, so all of its four are run.
        best={f"{method}.lr": 1e-3 for method in _METHODS},
    ),
)

CARTPOLE_QUICK = (
    CARTPOLE[0].replace(
        configs=2,
        seeds=4,
        tasks=6,
        steps=16 * _UPDATES,
        widths=(32, 32),
        spaces=_SHARED | {"adam.lr": (1e-2, 3e-3), "l2_init.strength": 1e-2},
    ),
)

PENDULUM_QUICK = (
    CARTPOLE[0].replace(
        dataset="Pendulum-v1:copies=8:rollout=200",
        model="gaussian_actor_critic",
        configs=1,
        seeds=4,
        tasks=8,
        steps=60 * _UPDATES,
        batch_size=64,
        spaces=_SHARED
        | {"adam.lr": 1e-3, "l2_init.strength": 1e-3}
        | {"ppo.discount": 0.9, "ppo.entropy": 0.0, "ppo.reward_scale": 0.1},
    ),
)
