"""The built-in methods, one file each."""

from core import Method
from methods.cbp import CBP
from methods.crelu import CReLU, MatchedCReLU
from methods.hare_tortoise import HareTortoise
from methods.l2_init import L2Init
from methods.layer_norm import LayerNorm
from methods.online import Online
from methods.redo import ReDo
from methods.shrink_perturb import ShrinkPerturb

METHODS: dict[str, type[Method]] = {
    "online": Online,
    "l2_init": L2Init,
    "layer_norm": LayerNorm,
    "crelu": CReLU,
    "crelu_matched": MatchedCReLU,
    "redo": ReDo,
    "hare_tortoise": HareTortoise,
    "shrink_perturb": ShrinkPerturb,
    "cbp": CBP,
}

__all__ = [
    "CBP",
    "METHODS",
    "CReLU",
    "HareTortoise",
    "L2Init",
    "LayerNorm",
    "MatchedCReLU",
    "Online",
    "ReDo",
    "ShrinkPerturb",
]
