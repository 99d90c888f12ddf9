"""The built-in models."""

from core.model import Model
from core.models.cnn import CNN
from core.models.mlp import MLP
from core.models.resnet import ResNet18

MODELS: dict[str, type[Model]] = {"mlp": MLP, "resnet18": ResNet18, "cnn": CNN}

__all__ = ["CNN", "MLP", "MODELS", "ResNet18"]
