import re
import shutil
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from safetensors.numpy import save_file

from streams import datasets
from streams.datasets import pretrained
from streams.datasets.resnet50 import ResNet50

BLOCKS = [(stage, i) for stage, depth in enumerate([3, 4, 6, 3], 1) for i in range(depth)]


def narrow_weights(seed=0):
    """A ResNet-50 with random weights and few channels, under torchvision's names."""
    rng, weights = np.random.default_rng(seed), {}

    def add(convolution, norm, outputs, inputs, size):
        shape = (outputs, inputs, size, size)
        weights[f"{convolution}.weight"] = rng.normal(0, (inputs * size**2) ** -0.5, shape)
        for name in ("weight", "running_var"):
            weights[f"{norm}.{name}"] = rng.uniform(0.5, 1.5, outputs)
        for name in ("bias", "running_mean"):
            weights[f"{norm}.{name}"] = rng.normal(0, 0.2, outputs)

    add("conv1", "bn1", 8, 3, 7)
    for stage, index in BLOCKS:
        block = f"layer{stage}.{index}"
        for layer, shape in enumerate([(4, 8, 1), (4, 4, 3), (8, 4, 1)], 1):
            add(f"{block}.conv{layer}", f"{block}.bn{layer}", *shape)
        if index == 0:
            add(f"{block}.downsample.0", f"{block}.downsample.1", 8, 8, 1)
    return {name: tensor.astype(np.float32) for name, tensor in weights.items()}


def plain_features(weights, images):
    def windows(x, size, stride):
        padded = np.pad(x, [(0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)])
        return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]

    def layer(x, convolution, norm, stride=1):
        kernel = weights[f"{convolution}.weight"]
        x = np.einsum("nhwcij,ocij->nhwo", windows(x, kernel.shape[-1], stride), kernel)
        x = (x - weights[f"{norm}.running_mean"]) / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        return x * weights[f"{norm}.weight"] + weights[f"{norm}.bias"]

    x = layer(images / 127.5 - 1, "conv1", "bn1", 2).clip(0)
    x = windows(x, 3, 2).max(axis=(-2, -1))
    for stage, index in BLOCKS:
        block, stride = f"layer{stage}.{index}", 2 if index == 0 and stage > 1 else 1
        y = layer(x, f"{block}.conv1", f"{block}.bn1").clip(0)
        y = layer(y, f"{block}.conv2", f"{block}.bn2", stride).clip(0)
        y = layer(y, f"{block}.conv3", f"{block}.bn3")
        if index == 0:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + y).clip(0)
    return x.mean(axis=(1, 2))


IMAGES = np.random.default_rng(1).integers(256, size=(4, 84, 84, 3), dtype=np.uint8)
IMAGES[2:] //= 4
FILES = [f"n0000000{i // 2}/n0000000{i // 2}0000000{i}.png" for i in range(4)]


@pytest.fixture
def root(tmp_path):
    for name, pixels in zip(FILES, IMAGES, strict=True):
        (tmp_path / "mini_imagenet" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "mini_imagenet" / name)
    (tmp_path / "resnet50").mkdir()
    save_file(narrow_weights(), tmp_path / "resnet50/model.safetensors")
    return tmp_path


def test_features_agree_with_plain_numpy(root, capsys):
    dataset = datasets.load("mini_imagenet", root)
    assert (dataset.name, dataset.train_inputs.dtype) == ("mini_imagenet", np.float32)
    assert dataset.train_targets.tolist() == dataset.test_targets.tolist() == [0, 1]
    # The cut follows RandomState(0).permutation(4), which is 2, 3, 1, 0.
    expected = plain_features(narrow_weights(), IMAGES)
    np.testing.assert_allclose(dataset.test_inputs, expected[[1, 2]], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(dataset.train_inputs, expected[[0, 3]], rtol=1e-4, atol=1e-4)
    assert "holds 4 images of 2 classes" in capsys.readouterr().err


def test_transformers_names_give_the_same_network():
    def rename(name):
        name = re.sub(r"^conv1", "embedder.embedder.convolution", name)
        name = re.sub(r"^bn1", "embedder.embedder.normalization", name)
        name = re.sub(r"^layer(\d)", lambda m: f"encoder.stages.{int(m[1]) - 1}.layers", name)
        name = re.sub(r"conv(\d)", lambda m: f"layer.{int(m[1]) - 1}.convolution", name)
        name = re.sub(r"bn(\d)", lambda m: f"layer.{int(m[1]) - 1}.normalization", name)
        name = name.replace("downsample.0", "shortcut.convolution")
        return "resnet." + name.replace("downsample.1", "shortcut.normalization")

    weights = narrow_weights()
    assert ResNet50({rename(name): weights[name] for name in weights}) == ResNet50(weights)


def test_cached_features_need_no_extra_and_survive_a_new_layout(root, monkeypatch):
    first = datasets.load("mini_imagenet", root)
    monkeypatch.setitem(sys.modules, "safetensors", None)
    (root / "mini_imagenet/images").mkdir()
    for name in FILES:
        shutil.move(root / "mini_imagenet" / name, root / "mini_imagenet/images")
    assert datasets.load("mini_imagenet", root).fingerprint == first.fingerprint


def test_new_images_or_weights_are_not_served_from_the_cache(root, monkeypatch):
    first = datasets.load("mini_imagenet", root)
    save_file(narrow_weights(1), root / "other.safetensors")
    monkeypatch.setenv(pretrained.WEIGHTS, str(root / "other.safetensors"))
    assert datasets.load("mini_imagenet", root).fingerprint != first.fingerprint
    Image.new("L", (120, 90)).save(root / "mini_imagenet/n00000001/extra.jpg")
    assert len(datasets.load("mini_imagenet", root).train_inputs) == 3


def test_a_damaged_cache_says_to_delete_it(root, refusal):
    datasets.load("mini_imagenet", root)
    (cache,) = root.glob("*.npz")
    cache.write_bytes(cache.read_bytes()[:100])
    assert f"{cache} is damaged" in refusal(datasets.load, "mini_imagenet", root)


def test_without_the_extra_the_message_says_what_to_install(root, monkeypatch, refusal):
    monkeypatch.setitem(sys.modules, "safetensors", None)
    assert "pip install" in refusal(datasets.load, "mini_imagenet", root)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda weights: weights.pop("layer1.0.conv3.weight"), "no tensor layer1.0.conv3.weight"),
        (lambda weights: weights.update({"layer3.6.conv1.weight": np.ones(1)}), "deeper"),
        (lambda weights: weights.update({"conv1.weight": np.ones((8, 5, 7, 7))}), "Cannot read"),
    ],
)
def test_another_network_is_refused(change, cause, root, refusal):
    weights = narrow_weights()
    change(weights)
    save_file(weights, root / "resnet50/model.safetensors")
    assert cause in refusal(datasets.load, "mini_imagenet", root)
    assert not list(root.glob("*.npz"))


def test_weights_that_cannot_be_had_are_named(root, monkeypatch, refusal):
    monkeypatch.setenv(pretrained.WEIGHTS, str(root / "absent"))
    assert "no weights at" in refusal(datasets.load, "mini_imagenet", root)
    monkeypatch.setenv(pretrained.WEIGHTS, "nobody/nothing")
    assert "PLASTICITY_BENCH_OFFLINE forbids" in refusal(datasets.load, "mini_imagenet", root)
