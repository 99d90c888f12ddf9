"""The engine: models, the method interface, the training step and its packing over devices."""

from core.data import View
from core.diagnostics import Inspection, TaskMeasure
from core.errors import InputError
from core.hyperparameters import LogUniform, option, searched
from core.measures import StepMeasure
from core.method import RESETS_UNITS, Feedback, Learner, Method, Step, when
from core.nn.activations import Activation
from core.nn.layers import Conv, Dense, max_pool
from core.nn.model import Design, Forward, Model, map_layers, parameters, weights
from core.nn.models import MLP, ResNet18
from core.nn.norms import BatchNorm, LayerNorm
from core.nn.units import Hidden, map_units
from core.reset import reset_units
from core.rule import squared_norm

__all__ = [
    "MLP",
    "RESETS_UNITS",
    "Activation",
    "BatchNorm",
    "Conv",
    "Dense",
    "Design",
    "Feedback",
    "Forward",
    "Hidden",
    "InputError",
    "Inspection",
    "LayerNorm",
    "Learner",
    "LogUniform",
    "Method",
    "Model",
    "ResNet18",
    "Step",
    "StepMeasure",
    "TaskMeasure",
    "View",
    "map_layers",
    "map_units",
    "max_pool",
    "option",
    "parameters",
    "reset_units",
    "searched",
    "squared_norm",
    "weights",
    "when",
]
