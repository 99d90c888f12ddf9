import io

import numpy as np
import pytest
from PIL import Image

from streams import datasets


def encoded(value=0, mode="RGB", size=(4, 3), format="PNG", **options):
    buffer = io.BytesIO()
    image = Image.new("L", size, value).convert(mode)
    image.save(buffer, format, **options)
    return buffer.getvalue()


@pytest.fixture
def folder(tmp_path, write):
    def make(files):
        write(
            tmp_path / "pets", files if isinstance(files, dict) else dict.fromkeys(files, encoded())
        )
        return str(tmp_path / "pets")

    return make


@pytest.mark.parametrize(
    ("train", "test"),
    [("train", "test"), ("Training", "val"), ("pets/seg_train", "pets/seg_test")],
)
def test_split_and_class_come_from_the_folders(train, test, folder):
    files = {f"{train}/dog/1.PNG": 10, f"{train}/cat/more/2.png": 20, f"{test}/dog/3.png": 30}
    litter = [
        ".DS_Store",
        f"{train}/cat/._2.png",
        f"{train}/.cache/a.png",
        "__MACOSX/a.png",
        "a.txt",
    ]
    images = {name: encoded(value) for name, value in files.items()}
    dataset = datasets.load(folder(images | dict.fromkeys(litter, b"litter")))
    assert (dataset.name, dataset.classes, dataset.train_inputs.shape) == ("pets", 2, (2, 3, 4, 3))
    assert dataset.train_inputs[:, 0, 0, 0].tolist() == [20, 10]
    assert dataset.train_targets.tolist() == [0, 1]
    assert (dataset.test_inputs.max(), dataset.test_targets.tolist()) == (30, [1])


def test_a_class_may_be_called_train(folder):
    dataset = datasets.load(folder([f"{c}/{i}.png" for c in ("bus", "train") for i in range(6)]))
    assert (dataset.classes, len(dataset.train_inputs), len(dataset.test_inputs)) == (2, 10, 2)


def test_links_are_followed_but_not_in_circles(folder, tmp_path, write):
    path = folder(["cat/1.png", "cat/2.png"])
    write(tmp_path / "elsewhere", {"1.png": encoded(), "2.png": encoded()})
    (tmp_path / "pets/dog").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "pets/cat/up").symlink_to(tmp_path / "pets")
    assert datasets.load(path).train_targets.tolist() == [0, 1]


@pytest.mark.parametrize(("modes", "channels"), [(["L", "LA"], 1), (["L", "P", "RGBA", "RGB"], 3)])
def test_mixed_modes_meet_in_grey_or_colour(modes, channels, folder):
    files = {f"{c}/{mode}.png": encoded(77, mode) for c in "ab" for mode in modes}
    inputs = datasets.load(folder(files)).train_inputs
    assert (inputs.shape[1:], inputs.dtype) == ((3, 4, channels), np.uint8)
    assert np.unique(inputs).tolist() == [77]


def test_images_of_mixed_sizes_need_size(folder, refusal):
    files = {f"{c}/{n}.png": encoded(n, size=(n, 9)) for c in "ab" for n in (3, 20)}
    assert "size=" in refusal(datasets.load, folder(files))
    dataset = datasets.load(folder(files), size=5)
    inputs = np.concatenate([dataset.train_inputs, dataset.test_inputs])
    assert inputs.shape == (4, 5, 5, 3)
    assert sorted(inputs.mean(axis=(1, 2, 3))) == [3, 3, 20, 20]


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_shows_on_its_transparent_ground(mode, ink, folder):
    pixels = np.full((3, 3, 4), ink, np.uint8)
    pixels[..., 3] = 255 * np.eye(3)
    buffer = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(buffer, "PNG")
    path = folder({f"{c}/{i}.png": buffer.getvalue() for c in "ab" for i in range(2)})
    image = datasets.load(path).train_inputs[0, :, :, 0]
    np.testing.assert_array_equal(image, np.where(np.eye(3), ink, 128))


def test_sixteen_bits_are_not_clipped(folder):
    buffer = io.BytesIO()
    Image.fromarray(np.full((3, 4), 40_000, np.uint16)).save(buffer, "PNG")
    path = folder({f"{c}/{i}.png": buffer.getvalue() for c in "ab" for i in range(2)})
    expected = np.full((2, 3, 4, 1), 40_000, np.float32)
    np.testing.assert_array_equal(datasets.load(path).train_inputs, expected, strict=True)


def test_photographs_are_turned_upright(folder):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = encoded(size=(3, 4), format="JPEG", exif=exif)
    path = folder({f"{c}/{i}.jpg": turned for c in "ab" for i in range(2)})
    assert datasets.load(path).train_inputs.shape[1:3] == (3, 4)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["notes.txt"], "no images"),
        (["a/1.png", "b/1.png", "c/1.HEIC"], "pets/c holds .HEIC images"),
        (["a/1.png", "a/2.heic", "b/1.png"], "pets/a holds .heic images"),
        (["a/1.png", "b/1.png", "c/deeper/1.xyz"], "pets/c holds no image"),
        (["train/a/1.png", "train/b/1.png", "test/a/1.xyz"], "pets/test holds no image"),
        (["train/a/1.png", "train/b/1.png", "train/c/1", "test/a/1.png"], "c holds no image"),
        (["1.png", "2.png"], "no class's folder"),
        (["train/a/1.png", "train/b/1.png", "test/1.png"], "test/1.png is in no class's folder"),
        (["train/1.png", "train/2.png", "test/1.png", "test/2.png"], "no class's folder"),
        (["train/a/1.png", "train/b/1.png", "test/c/1.png"], "no training example has: 'c'"),
        (["train/a/1.png", "train/b/1.png", "holdout/a/1.png"], "Cannot tell"),
        ([f"{top}/{c}/1.png" for top in ("day", "night") for c in "ab"], "same subfolders"),
        ({"a/1.png": encoded(), "b/2.png": encoded(size=(9, 8))}, "b/2.png is 9x8"),
        ({"a/1.png": encoded(), "b/2.png": encoded()[:45]}, "b/2.png as an image"),
        ({"a/1.png": encoded(), "b/2.png": encoded(format="EPS")}, "it is none of PNG"),
    ],
)
def test_a_bad_folder_is_refused_with_the_cause(files, cause, folder, refusal):
    assert cause in refusal(datasets.load, folder(files))
