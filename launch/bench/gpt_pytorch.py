"""The same GPTs in plain PyTorch, with its fused attention and the tokens on the device."""

# pyright: reportMissingImports=false, reportPrivateImportUsage=false
import torch
from torch import Tensor, nn

from core import GPT2, Design


class Decoder(nn.Module):
    """Maps `[batch, tokens]` to logits, with the sizes of a design."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        (context,), (width, *units), gpt2 = design.input_shape, design.widths, design.model is GPT2
        self.embedding = nn.Embedding(design.outputs, width)
        nn.init.normal_(self.embedding.weight, std=0.02)
        self.positions = nn.Parameter(0.02 * torch.randn(context, width))
        activation = nn.GELU("tanh") if gpt2 else nn.ReLU(inplace=True)
        blocks = (_Block(width, size, design.heads or 1, activation) for size in units)
        head = nn.Linear(width, design.outputs, bias=not gpt2)
        if gpt2:
            head.weight = self.embedding.weight
        self.layers = nn.Sequential(*blocks, nn.LayerNorm(width), head)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layers(self.embedding(tokens) + self.positions)


class _Block(nn.Module):
    def __init__(self, width: int, units: int, heads: int, activation: nn.Module) -> None:
        super().__init__()
        self.heads, self.output = heads, nn.Linear(width, width)
        self.projections = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, units), activation, nn.Linear(units, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.projections(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.output(mixed.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)
