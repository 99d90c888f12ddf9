"""The interfaces for writing a method, a model or a measure, and the tools that go with them.

The built-in methods use these names alone, so a user's method can do all that they do.
"""

from core.boundary import restart_optimizer, restart_schedule, zero_head
from core.data import Augmentation, View
from core.diagnostics import Diagnostics, Inspection, TaskMeasure
from core.errors import InputError
from core.hyperparameters import LogUniform, Space, Uniform, option, searched, unlisted
from core.measures import StepMeasure
from core.method import (
    AVERAGES_WEIGHTS,
    REINITIALISES,
    RESETS_UNITS,
    STARTS_OVER,
    Example,
    Feedback,
    Learner,
    Method,
    Step,
    TrainingPass,
    when,
)
from core.nn.activations import Activation
from core.nn.filters import (
    Buffer,
    layers_of,
    map_layers,
    nodes_of,
    norm_scales,
    parameters,
    weights,
)
from core.nn.layers import Conv, Dense
from core.nn.model import Design, Forward, Inputs, Model, Partitioned, apply_model, combined
from core.nn.models import CNN, GPT, GPT2, MLP, ResNet18, ViT
from core.nn.norms import BatchNorm, LayerNorm
from core.nn.pooling import max_pool
from core.nn.transformer import Attention
from core.nn.unit_paths import Layout, UnitPaths, by_path, find_layer, from_paths, map_units
from core.nn.units import Hidden, Layer, relative
from core.nn.wrappers import TunedActivation, Wrapper
from core.objectives import Classification, Masked, Objective, Outputs, Regression, Targets
from core.optimizers import Adam
from core.random import device_key
from core.reset import replace_model, reset_optimizer_state, reset_parameters, reset_units
from core.rule import squared_norm
from core.threefry import word_pairs

__all__ = [
    "AVERAGES_WEIGHTS",
    "CNN",
    "GPT",
    "GPT2",
    "MLP",
    "REINITIALISES",
    "RESETS_UNITS",
    "STARTS_OVER",
    "Activation",
    "Adam",
    "Attention",
    "Augmentation",
    "BatchNorm",
    "Buffer",
    "Classification",
    "Conv",
    "Dense",
    "Design",
    "Diagnostics",
    "Example",
    "Feedback",
    "Forward",
    "Hidden",
    "InputError",
    "Inputs",
    "Inspection",
    "Layer",
    "LayerNorm",
    "Layout",
    "Learner",
    "LogUniform",
    "Masked",
    "Method",
    "Model",
    "Objective",
    "Outputs",
    "Partitioned",
    "Regression",
    "ResNet18",
    "Space",
    "Step",
    "StepMeasure",
    "Targets",
    "TaskMeasure",
    "TrainingPass",
    "TunedActivation",
    "Uniform",
    "UnitPaths",
    "ViT",
    "View",
    "Wrapper",
    "apply_model",
    "by_path",
    "combined",
    "device_key",
    "find_layer",
    "from_paths",
    "layers_of",
    "map_layers",
    "map_units",
    "max_pool",
    "nodes_of",
    "norm_scales",
    "option",
    "parameters",
    "relative",
    "replace_model",
    "reset_optimizer_state",
    "reset_parameters",
    "reset_units",
    "restart_optimizer",
    "restart_schedule",
    "searched",
    "squared_norm",
    "unlisted",
    "weights",
    "when",
    "word_pairs",
    "zero_head",
]
