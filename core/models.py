"""The built-in models. Their code is in `core.nn.models`."""

from core.nn.models import CNN, MLP, MODELS, ResNet18

__all__ = ["CNN", "MLP", "MODELS", "ResNet18"]
