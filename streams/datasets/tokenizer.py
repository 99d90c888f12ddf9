"""From text to tokens: its bytes, its characters, or those of a Hugging Face tokenizer."""

import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from streams.datasets import hub
from streams.datasets.damage import reading

_FIX = (
    "Give tokenizer= bytes, characters, a model's name on the Hub such as openai-community/gpt2, "
    "or a folder that holds a tokenizer.json."
)
# A tokenizer takes far more memory than its text, so it gets parts that end with a line's text.
_PART = re.compile(r".{1,1000000}(?:.*?\S(?=\n)|.*)", re.DOTALL)


class Tokenizer(NamedTuple):
    """A way to cut text into tokens.

    Attributes:
        kind: `bytes`, `characters` or `pretrained`.
        vocabulary: The number of different tokens.
    """

    kind: str
    vocabulary: int
    encode: Callable[[str], Int[np.ndarray, " tokens"]]


def load(name: str, texts: Iterable[str]) -> Tokenizer:
    """Returns the tokenizer that `tokenizer=` names. `characters` numbers those in `texts`."""
    if name == "bytes":
        return Tokenizer(name, 256, lambda text: np.frombuffer(text.encode(), np.uint8))
    if name == "characters":
        known = _code_points("".join(sorted(set().union(*texts))))
        return Tokenizer(
            name, len(known), lambda text: known.searchsorted(_code_points(text)).astype(np.int32)
        )
    hub.require(f"tokenizer={name}", "text", "tokenizers")
    import tokenizers

    path = Path(name) if os.path.isfile(name) else hub.locate(name, "tokenizer.json", _FIX)
    with reading(path, "a tokenizer", _FIX):
        # A tokenizer may have been saved with a limit on length, which would drop most of a text.
        described = json.loads(path.read_bytes()) | {"truncation": None, "padding": None}
        found: Any = tokenizers.Tokenizer.from_str(json.dumps(described))
        found = found.compile() if hasattr(found, "compile") else found  # Needed from release 1.0.

    def encode(text: str) -> Int[np.ndarray, " tokens"]:
        parts = (found.encode(it[0], add_special_tokens=False) for it in _PART.finditer(text))
        return np.concatenate(
            [np.zeros(0, np.int32), *(np.array(it.ids, np.int32) for it in parts)]
        )

    return Tokenizer("pretrained", found.get_vocab_size(), encode)


def _code_points(text: str) -> Int[np.ndarray, " characters"]:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")
