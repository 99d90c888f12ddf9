"""distilgpt2 against the `transformers` library. It skips unless both are on this machine."""

import jax
import numpy as np
import pytest

from core import GPT2, Design, InputError
from core.nn.named import with_arrays
from launch.planning.pretrained import Pretrained
from streams.datasets import tokenizer

NAME = "distilbert/distilgpt2"
TEXT = "Friends, Romans, countrymen:\n\n  lend me your ears! Grüße aus Köln, 世界. " * 4


def test_distilgpt2_has_the_tokens_and_the_logits_of_transformers():
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    try:
        found = Pretrained.open(NAME)
        arrays, tokens = found.arrays(context=256), tokenizer.load(NAME, ()).encode(TEXT)
    except InputError as error:
        pytest.skip(str(error))
    load = {"pretrained_model_name_or_path": NAME, "local_files_only": True}
    assert tokens.tolist() == transformers.AutoTokenizer.from_pretrained(**load).encode(TEXT)
    with torch.no_grad():
        theirs = transformers.GPT2LMHeadModel.from_pretrained(**load).eval()
        expected = theirs(torch.as_tensor(tokens[None].astype(int))).logits.numpy()
    outline = Design(GPT2, (256,), found.vocabulary, found.widths, heads=found.heads).outline
    call = jax.jit(lambda model, x: model(x, training=False).outputs)
    logits = call(with_arrays(outline, arrays), tokens[None])
    print(f"The largest difference is {np.abs(logits - expected).max():.1e}.")
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-3)
