"""The built-in models."""

from core.nn.model import Model
from core.nn.models.cnn import CNN
from core.nn.models.mlp import MLP
from core.nn.models.resnet import ResNet18

MODELS: dict[str, type[Model]] = {"mlp": MLP, "resnet18": ResNet18, "cnn": CNN}

__all__ = ["CNN", "MLP", "MODELS", "ResNet18"]
