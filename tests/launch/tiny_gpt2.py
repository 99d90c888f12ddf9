"""A GPT-2 with random weights as `transformers` saves one, and its logits in plain NumPy."""

import json

import numpy as np

WORDS = ("[UNK]", "the", "king", "is", "dead", "long", "live", "queen")
WIDTH, HEADS, BLOCKS, POSITIONS = 12, 3, 2, 16
CONFIG = {
    "model_type": "gpt2",
    "n_embd": WIDTH,
    "n_head": HEADS,
    "n_layer": BLOCKS,
    "n_positions": POSITIONS,
    "vocab_size": 10,  # Models often have a few more rows than their tokenizer has tokens.
}
_SHAPES = {
    "ln_1": (WIDTH,),
    "attn.c_attn": (WIDTH, 3 * WIDTH),
    "attn.c_proj": (WIDTH, WIDTH),
    "ln_2": (WIDTH,),
    "mlp.c_fc": (WIDTH, 4 * WIDTH),
    "mlp.c_proj": (4 * WIDTH, WIDTH),
}


def write_tokenizer(folder):
    described = {
        "version": "1.0",
        "truncation": {
            "direction": "Right",
            "max_length": 4,
            "strategy": "LongestFirst",
            "stride": 0,
        },
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {
            "type": "WordLevel",
            "vocab": {word: index for index, word in enumerate(WORDS)},
            "unk_token": WORDS[0],
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(described))


def write(folder, **changes):
    """Saves the model in a folder, and returns its arrays."""
    from safetensors.numpy import save_file

    layers = {f"h.{at}.{name}": it for at in range(BLOCKS) for name, it in _SHAPES.items()}
    shapes = {"wte.weight": (CONFIG["vocab_size"], WIDTH), "wpe.weight": (POSITIONS, WIDTH)}
    for name, shape in (layers | {"ln_f": (WIDTH,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    generator = np.random.default_rng(0)
    arrays = {name: generator.normal(0, 0.5, it).astype(np.float32) for name, it in shapes.items()}
    mask = {"h.0.attn.bias": np.tri(POSITIONS, dtype=np.float32)[None, None]}
    folder.mkdir(exist_ok=True)
    stored = {f"transformer.{name}": it for name, it in (arrays | mask).items()}
    save_file(stored, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG | changes))
    write_tokenizer(folder)
    return arrays


def logits(arrays, tokens):
    """The logits for one sequence, a position and a head at a time."""

    def norm(x, name):
        standard = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return standard * arrays[f"{name}.weight"] + arrays[f"{name}.bias"]

    def dense(x, name):
        return x @ arrays[f"{name}.weight"] + arrays[f"{name}.bias"]

    x = arrays["wte.weight"][tokens].astype(float) + arrays["wpe.weight"][: len(tokens)]
    for block in (f"h.{at}" for at in range(BLOCKS)):
        projected = dense(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
        q, k, v = projected.reshape(len(x), 3, HEADS, -1).transpose(1, 2, 0, 3)
        mixed = np.zeros((len(x), HEADS, WIDTH // HEADS))
        for at, head in np.ndindex(len(x), HEADS):
            weights = np.exp(k[head, : at + 1] @ q[head, at] / np.sqrt(WIDTH // HEADS))
            mixed[at, head] = weights @ v[head, : at + 1] / weights.sum()
        x = x + dense(mixed.reshape(x.shape), f"{block}.attn.c_proj")
        z = dense(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
        h = z / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3)))
        x = x + dense(h, f"{block}.mlp.c_proj")
    return norm(x, "ln_f") @ arrays["wte.weight"].T
