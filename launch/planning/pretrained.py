"""`start=` with a pretrained GPT-2: its sizes, its tokenizer, and its weights under our names.

Only JSON and safetensors are read, so a checkpoint cannot run code.
"""

import dataclasses
import json
import os
import re
from collections.abc import Iterator

import numpy as np

from core.errors import InputError
from core.nn.models.gpt import Decoder
from launch.settings import components
from launch.settings.keys import Keys
from launch.settings.setting import Setting
from streams.datasets import hub
from streams.datasets.damage import reading

_FIX = (
    "Give start= a GPT-2's name on the Hub, such as distilbert/distilgpt2, or a folder that holds "
    "its config.json and model.safetensors."
)
# What `GPT2` computes. A config that leaves an entry out has the first of its values.
_ARCHITECTURE = {
    "model_type": ("gpt2",),
    "activation_function": ("gelu_new", "gelu_pytorch_tanh"),
    "layer_norm_epsilon": (1e-5,),
    "scale_attn_weights": (True,),
    "scale_attn_by_inverse_layer_idx": (False,),
    "tie_word_embeddings": (True,),
    "add_cross_attention": (False,),
}
_NORMS = {"ln_1": "attention_norm", "ln_2": "feed_forward_norm", "ln_f": "norm"}
_LAYERS = {
    "attn.c_attn": ("attention.query", "attention.key", "attention.value"),
    "attn.c_proj": ("attention.output",),
    "mlp.c_fc": ("expand",),
    "mlp.c_proj": ("contract",),
}


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A GPT-2 as the `transformers` library saves it.

    Attributes:
        source: Its folder, or its name on the Hub.
        context: The most tokens that it has positions for.
    """

    source: str
    widths: tuple[int, ...]
    heads: int
    context: int
    vocabulary: int

    @classmethod
    def open(cls, source: str) -> "Pretrained":
        """Reads the model's description, and refuses any other architecture."""
        path = hub.locate(source, "config.json", _FIX)
        with reading(path, "the description of a GPT-2", _FIX):
            config = json.loads(path.read_bytes())
            for key, known in _ARCHITECTURE.items():
                if config.get(key, known[0]) not in known:
                    raise ValueError(f"its {key} is {config[key]}, where GPT-2's is {known[0]}")
            for key in {"n_embd", "n_layer", "n_head", "n_positions", "vocab_size"} - config.keys():
                raise ValueError(f"it lacks {key}")
            width = int(config["n_embd"])
            widths = (width, *[int(config.get("n_inner") or 4 * width)] * config["n_layer"])
            sizes = (int(config[key]) for key in ("n_head", "n_positions", "vocab_size"))
            return cls(source, widths, *sizes)

    def applied(self, setting: Setting, keys: Keys) -> Setting:
        """Returns the setting with this model and its tokenizer, and refuses keys that differ."""
        if not issubclass((model := components.model(setting.model)).cls, Decoder):
            raise InputError(
                f"start={self.source} is a GPT-2. Give model=gpt, and text as dataset=."
            )
        for key, own in (("widths", self.widths), ("heads", self.heads)):
            if getattr(keys, key) not in (None, own):
                raise InputError(f"start={self.source} has its own {key}. Leave out {key}=.")
        if (keys.context or 0) > self.context:
            raise InputError(
                f"context={keys.context} is more than the {self.context:,} positions of "
                f"start={self.source}. Lower it."
            )
        # A folder may have been saved without its tokenizer, which `tokenizer=` then names.
        if keys.tokenizer not in (None, self.source) and self._has_tokenizer:
            raise InputError(f"start={self.source} has its own tokenizer. Leave out tokenizer=.")
        return setting.replace(
            model=setting.model if components.is_own(model.cls) else "gpt2",
            widths=self.widths,
            heads=self.heads,
            initializer=keys.initializer or "small_normal",  # For the units that a method resets.
            context=min(setting.context, self.context),
            tokenizer=keys.tokenizer or self.source,
        )

    def arrays(self, context: int) -> dict[str, np.ndarray]:
        """Returns the weights by their names in `GPT2`, with the first `context` positions."""
        hub.require(f"start={self.source}", "text", "safetensors")
        from safetensors.numpy import load_file

        path = hub.locate(self.source, "model.safetensors", _FIX)
        with reading(path, "the weights of a GPT-2", _FIX):
            stored = {key.removeprefix("transformer."): it for key, it in load_file(path).items()}
            for key in {"wte.weight", "wpe.weight"} - stored.keys():
                raise ValueError(f"it lacks {key}")
            found = dict(pair for entry in stored.items() for pair in _renamed(*entry))
            found["embedding"] = stored["wte.weight"]
            found["positions"] = stored["wpe.weight"][:context]
        return found

    @property
    def _has_tokenizer(self) -> bool:
        return hub.is_name(self.source) or os.path.isfile(f"{self.source}/tokenizer.json")


def _renamed(key: str, array: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Our names for an array of a norm or a dense layer. Stored attention masks have none."""
    layer, _, part = re.sub(r"^h\.\d+\.", "", key).rpartition(".")
    block = key.removesuffix(f"{layer}.{part}").replace("h.", "blocks.")
    if layer in _NORMS:
        yield f"{block}{_NORMS[layer]}.{'scale' if part == 'weight' else 'offset'}", array
    elif names := _LAYERS.get(layer):  # Their weights are [inputs, outputs], side by side.
        for name, piece in zip(names, np.split(array.T, len(names)), strict=True):
            yield f"{block}{name}.{part}", piece
