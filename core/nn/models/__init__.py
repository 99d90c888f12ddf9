"""The built-in models."""

from core.nn.model import Model
from core.nn.models.actor_critic import ActorCritic
from core.nn.models.cnn import CNN
from core.nn.models.convnet import ConvNet2, ConvNet3
from core.nn.models.gpt import GPT, GPT2
from core.nn.models.mlp import MLP
from core.nn.models.resnet import ResNet18
from core.nn.models.vit import ViT

MODELS: dict[str, type[Model]] = {
    "mlp": MLP,
    "resnet18": ResNet18,
    "cnn": CNN,
    "convnet2": ConvNet2,
    "convnet3": ConvNet3,
    "vit": ViT,
    "gpt": GPT,
    "gpt2": GPT2,
    "actor_critic": ActorCritic,
}
