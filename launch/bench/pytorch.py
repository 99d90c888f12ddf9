"""The same training in PyTorch, written to be quick: data on the device, fused updates."""

# pyright: reportMissingImports=false, reportPrivateImportUsage=false
import functools
import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from core import ResNet18
from launch.bench import gpt_pytorch
from launch.bench.contest import Contender, repeated
from launch.planning.plan import PackSpec

Problem = tuple[nn.Module, Callable[[Tensor], tuple[Tensor, Tensor]], int]
"""A model, what gives its logits and the labels for some indices, and the number of examples."""


def contender(spec: PackSpec, precision: str, compiled: bool, graphed: bool = False) -> Contender:
    """Steps per second of a pack's first trial, on all of the CPU's threads or on one GPU.

    With `graphed`, the whole step, update included, is replayed as one CUDA graph.
    """
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision == "tf32"
    torch.backends.cudnn.benchmark = True
    torch.set_flush_denormal(True)
    hp: Mapping[str, Any] = spec.configs[0].values
    on_text = spec.trial_spec.design.model.integer_inputs
    model, predict, examples = (_on_text if on_text else _on_images)(spec, device)

    def loss(indices: Tensor) -> Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16"):
            return nn.functional.cross_entropy(*predict(indices))

    prepare: Callable = torch.compile if compiled else lambda function: function
    if spec.method.name == "upgd":
        update = _upgd(list(model.parameters()), prepare, **hp)
    else:
        betas = hp["beta1"], hp["beta2"]
        adam = torch.optim.Adam(
            model.parameters(), hp["lr"], betas, hp["eps"], hp["l2"], fused=True, capturable=graphed
        )
        update = adam.step
    forward, size = prepare(loss), spec.experiment.stream.batch_size
    epoch = torch.randperm(examples // size * size, device=device).view(-1, size)
    batches = itertools.cycle(epoch)

    def train(indices: Tensor) -> None:
        model.zero_grad()
        forward(indices).backward()
        update()

    run = _graph(train, epoch[0].clone()) if graphed else train

    def step() -> None:
        run(next(batches))

    return repeated(step, 1, wait=torch.cuda.synchronize if device == "cuda" else lambda: None)


def _on_images(spec: PackSpec, device: str) -> Problem:
    examples, task = spec.experiment.examples, spec.experiment.stream.task(0, 0)
    inputs, centre, scale, labels = (
        torch.as_tensor(array, device=device)
        for array in (examples.inputs, examples.centre, examples.scale, task.targets.astype(int))
    )
    model = _model(spec).to(device, memory_format=torch.channels_last)
    order = torch.randperm(len(centre), device=device) if spec.method.name == "upgd" else None

    def predict(indices: Tensor) -> tuple[Tensor, Tensor]:
        x = (inputs[indices] - centre) * scale
        x = x if order is None else x[:, order]
        if spec.trial_spec.design.model is ResNet18:
            x = x.view(len(x), *examples.shape).permute(0, 3, 1, 2)
        return model(x), labels[indices]

    return model, predict, len(task.train)


def _on_text(spec: PackSpec, device: str) -> Problem:
    stream, model = spec.experiment.stream, gpt_pytorch.Decoder(spec.trial_spec.design).to(device)
    batches = stream.batches(stream.task(0, 0), 0, 0, 0, stream.steps)
    inputs, targets = (
        torch.as_tensor(array.astype(int), device=device).flatten(0, 1)
        for array in (batches.indices, batches.targets)
    )
    return model, lambda at: (model(inputs[at]).flatten(0, 1), targets[at].flatten()), len(inputs)


def _graph(train: Callable[[Tensor], None], slot: Tensor) -> Callable[[Tensor], None]:
    """Records a step that reads its indices from `slot`, and returns a function that replays it."""
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):  # Compiling and allocating must be over before the recording.
        for _ in range(3):
            train(slot)
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        train(slot)

    def replay(indices: Tensor) -> None:
        slot.copy_(indices)
        graph.replay()

    return replay


def _upgd(
    weights: list[Tensor],
    prepare: Callable,
    lr: float,
    sigma: float,
    beta_utility: float,
    weight_decay: float,
    **_: object,
) -> Callable[[], None]:
    traces, count = [torch.zeros_like(w) for w in weights], weights[0].new_zeros(())

    @prepare
    @torch.no_grad()
    def update(gradients: list[Tensor]) -> None:
        count.add_(1)
        for trace, w, g in zip(traces, weights, gradients, strict=True):
            trace.mul_(beta_utility).addcmul_(g, w, value=beta_utility - 1)
        peak = functools.reduce(torch.maximum, [trace.max() for trace in traces])
        gain = -1 / ((1 - beta_utility**count) * peak)
        for trace, w, g in zip(traces, weights, gradients, strict=True):
            noisy = torch.add(g, torch.randn_like(g), alpha=sigma)
            w.mul_(1 - lr * weight_decay).addcmul_(noisy, (trace * gain).sigmoid_(), value=-lr)

    return lambda: update([w.grad for w in weights])


def _model(spec: PackSpec) -> nn.Module:
    design = spec.trial_spec.design
    if design.model is not ResNet18:
        sizes = (math.prod(design.input_shape), *design.widths, design.outputs)
        layers = [(nn.Linear(*pair), nn.ReLU(inplace=True)) for pair in itertools.pairwise(sizes)]
        return nn.Sequential(*itertools.chain.from_iterable(layers))[:-1]
    stages = zip((design.widths[0], *design.widths), design.widths, strict=False)
    return nn.Sequential(
        _normed(design.input_shape[-1], design.widths[0], 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        *(block for fed, width in stages for block in (_Block(fed, width), _Block(width, width))),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(design.widths[-1], design.outputs),
    )


def _normed(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.first, self.second = (
            _normed(inputs, outputs, 3, stride),
            _normed(outputs, outputs, 3, 1),
        )
        self.skip = nn.Identity() if stride == 1 else _normed(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return (self.second(self.first(x).relu_()) + self.skip(x)).relu_()
