"""Language models: renamed tokens, nanoGPT's check of the model, and continual pretraining."""

from launch.settings.setting import USUAL_ADAM, Setting
from streams.text.stream import TextStream

# Six configs are each method's whole space.
LANGUAGE_QUICK = (
    Setting(
        shift="renamed_tokens:rows=64",
        dataset="pydoc",
        stream=TextStream,
        model="gpt",
        methods=("online", "l2_init", "shrink_perturb", "cbp", "full_reset"),
        configs=6,
        seeds=4,
        tasks=8,
        steps=200,
        batch_size=8,
        context=32,
        widths=(32, 128),
        heads=2,
        evaluation=64,
        initializer="uniform",
        measures=("diagnostics",),
        spaces={
            **USUAL_ADAM,
            "optimizer": "adam",
            "lr": (0.01, 0.003, 0.001),
            "l2": 0.0,
            "online.l2": (0.0, 0.01),
            "l2_init.strength": (0.01, 0.003),
            "shrink_perturb.shrink": (0.5, 0.8),
            "shrink_perturb.noise": 0.5,
            "cbp.replacement_rate": (0.003, 0.001),
            "cbp.maturity": 100,
            "cbp.decay": 0.99,
        },
    ),
)

_COMPARED = ("online", "l2_init", "snr", "cbp", "redo")

# Permuted Shakespeare (Farias and Jozefiak, 2025): 100 epochs of 32 batches in each task. Their
# penalty of 1e-4 ‖θ‖² is l2 = 2e-4 here. Of the methods' own values none is published.
SHAKESPEARE = (
    Setting(
        shift="renamed_tokens:rows=256",
        dataset="tiny_shakespeare",
        stream=TextStream,
        model="gpt",
        methods=_COMPARED,
        configs=4,
        seeds=5,
        tasks=500,
        steps=3200,
        batch_size=8,
        context=128,
        tokenizer="openai-community/gpt2",
        widths=(32, 256),
        heads=2,
        validation=0,
        initializer="glorot_uniform",
        spaces={
            **USUAL_ADAM,
            "adam.eps": 1e-7,
            "optimizer": "adam",
            "lr": 1e-3,
            "l2": (0.0, 2e-4),
        },
    ),
)

_PRETRAINING = {
    "optimizer": "adamw",
    "beta1": 0.9,
    "eps": 1e-8,
    "optimizer.weight_decay": 0.1,
    "optimizer.clip": 1.0,
    "optimizer.decay": "cosine",
    "optimizer.floor": 0.1,
}

# The run for a laptop's CPU in nanoGPT's README, which reports a held-out loss of 1.88.
NANOGPT = (
    Setting(
        shift="stationary",
        dataset="tiny_shakespeare",
        stream=TextStream,
        model="gpt2",
        methods=("online",),
        configs=1,
        seeds=2,
        tasks=1,
        steps=2000,
        batch_size=12,
        context=64,
        tokenizer="characters",
        widths=(128, 512, 512, 512, 512),
        heads=4,
        validation=0,
        evaluation=2000,
        initializer="small_normal",
        spaces=_PRETRAINING | {"lr": 1e-3, "beta2": 0.99, "optimizer.warmup": 0.05},
    ),
)

# The schedule of Ibrahim et al. (2024). The low rates are for a pretrained model in `start=`.
DOMAINS = (
    Setting(
        shift="domains",
        dataset="",
        stream=TextStream,
        model="gpt",
        methods=("online", "l2_init", "shrink_perturb"),
        configs=4,
        seeds=4,
        tasks=2,
        steps=1000,
        batch_size=16,
        context=64,
        widths=(64, 256, 256),
        evaluation=512,
        initializer="uniform",
        default_metric="retained_loss",
        spaces=_PRETRAINING
        | {"lr": (5e-3, 1e-3, 3e-4, 5e-5), "beta2": 0.95, "optimizer.warmup": 0.01}
        | {"l2_init.strength": 1e-4, "shrink_perturb.shrink": 0.8, "shrink_perturb.noise": 0.1},
    ),
)
