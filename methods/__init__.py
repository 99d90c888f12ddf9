"""The built-in methods, one file each, and UPGD as a plain Optax optimiser (`upgd_w`)."""

from core import Method
from methods.adamw import AdamW
from methods.aid import AID
from methods.cbp import CBP
from methods.crelu import CReLU, MatchedCReLU
from methods.dash import DASH
from methods.der import DER
from methods.fire import FIRE
from methods.fourier import Fourier
from methods.full_reset import FullReset
from methods.hare_tortoise import HareTortoise
from methods.injection import Injection
from methods.l2_init import L2Init
from methods.layer_norm import LayerNorm
from methods.leaky_relu import LeakyReLU
from methods.normalize_project import NormalizeProject
from methods.online import Online
from methods.parseval import Parseval
from methods.pgd import PGD
from methods.redo import ReDo
from methods.regrama import ReGraMa
from methods.replay import Replay
from methods.reset_head import ResetHead
from methods.s_ewc import StreamingEWC
from methods.s_mas import StreamingMAS
from methods.s_rwalk import StreamingRWalk
from methods.s_si import StreamingSI
from methods.sgdw import SGDW
from methods.shrink_perturb import ShrinkPerturb
from methods.shrink_perturb_step import ShrinkPerturbStep
from methods.snr import SNR
from methods.spectral import Spectral
from methods.trac import TRAC
from methods.upgd import UPGD, VARIANTS, upgd_w
from methods.weight_clipping import WeightClipping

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
    "full_reset": FullReset,
    "weight_clipping": WeightClipping,
    "snr": SNR,
    "regrama": ReGraMa,
    "parseval": Parseval,
    "normalize_project": NormalizeProject,
    "fourier": Fourier,
    "leaky_relu": LeakyReLU,
    "reset_head": ResetHead,
    "spectral": Spectral,
    "trac": TRAC,
    "dash": DASH,
    "fire": FIRE,
    "aid": AID,
    "injection": Injection,
    "replay": Replay,
    "der": DER,
    "upgd": UPGD,
    # The variants with one suffix. `methods.upgd.VARIANTS` has those with several too.
    **{name: method for name, method in VARIANTS.items() if sum(method.variant) == 1},
    "sgdw": SGDW,
    "adamw": AdamW,
    "pgd": PGD,
    "shrink_perturb_step": ShrinkPerturbStep,
    "s_ewc": StreamingEWC,
    "s_mas": StreamingMAS,
    "s_si": StreamingSI,
    "s_rwalk": StreamingRWalk,
}
"""The built-in methods, by the names that `methods=` takes."""

__all__ = [
    "AID",
    "CBP",
    "DASH",
    "DER",
    "FIRE",
    "METHODS",
    "PGD",
    "SGDW",
    "SNR",
    "TRAC",
    "UPGD",
    "AdamW",
    "CReLU",
    "Fourier",
    "FullReset",
    "HareTortoise",
    "Injection",
    "L2Init",
    "LayerNorm",
    "LeakyReLU",
    "MatchedCReLU",
    "NormalizeProject",
    "Online",
    "Parseval",
    "ReDo",
    "ReGraMa",
    "Replay",
    "ResetHead",
    "ShrinkPerturb",
    "ShrinkPerturbStep",
    "Spectral",
    "StreamingEWC",
    "StreamingMAS",
    "StreamingRWalk",
    "StreamingSI",
    "WeightClipping",
    "upgd_w",
]
