"""Data that a program holds gives what the same images give from a folder."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset
from torchvision import datasets, transforms

from fsl_core import UserError, embed, open_data
from tests.helpers import blobs, photo

CLASSES = np.repeat(["cat", "dog", "eel"], 12).tolist()


def pixels(data):
    return np.stack([np.asarray(data.images.image(row)) for row in range(len(data))])


def hub_set(paths):
    import datasets

    features = {"mask": datasets.Image(), "photo": datasets.Image(), "label": datasets.ClassLabel(names=CLASSES[::12])}
    columns = {"mask": [photo()] * 36, "photo": list(map(str, paths)), "label": CLASSES}
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


HELD = {
    "array": lambda array, paths: array,
    "floats": lambda array, paths: array / 255,
    "levels as floats": lambda array, paths: array.astype(np.float32),
    "python integers": lambda array, paths: array.astype(np.int64),
    "tensor": lambda array, paths: (torch.tensor(array).permute(0, 3, 1, 2) / 255).requires_grad_(),
    "opaque RGBA": lambda array, paths: np.pad(array, [(0, 0)] * 3 + [(0, 1)], constant_values=255),
    "arrays": lambda array, paths: list(array),
    "pictures": lambda array, paths: [Image.open(path) for path in paths],
    "a generator": lambda array, paths: (Image.open(path) for path in paths),
    "a Hugging Face column": lambda array, paths: hub_set(paths)["photo"],
    "mixed": lambda array, paths: [paths[0], paths[1].read_bytes(), *array[2:]],
    "series": lambda array, paths: pd.Series(map(str, paths), index=range(100, 64, -1)),
}


@pytest.mark.parametrize("kind", HELD)
def test_images_with_their_labels(kind, photos):
    folder, paths = open_data(photos), sorted(photos.rglob("*.png"))
    data = open_data(HELD[kind](pixels(folder), paths), labels=pd.Series(CLASSES, index=range(36)[::-1]))
    assert list(data.labels["label"]) == CLASSES
    np.testing.assert_array_equal(pixels(data), pixels(folder))


LABELLED = {
    "paths": lambda folder, paths: paths,
    "frame of paths": lambda folder, paths: pd.DataFrame({"x1": 0.5, "x2": 1.5, "file": paths, "species": CLASSES}),
    "frame of pictures": lambda folder, paths: pd.DataFrame({"label": CLASSES, "im": map(Image.open, paths)}),
    "ImageFolder": lambda folder, paths: datasets.ImageFolder(folder, transforms.RandomRotation(90)),
    "own loader": lambda folder, paths: datasets.ImageFolder(folder, transforms.ToTensor(), loader=Image.open),
    "concatenated": lambda folder, paths: ConcatDataset(
        [Subset(datasets.ImageFolder(folder), rows) for rows in torch.arange(36).split(20)]
    ),
    "Hugging Face": lambda folder, paths: hub_set(paths).with_format("torch"),
    "its frame": lambda folder, paths: hub_set(paths).to_pandas().assign(label=CLASSES),
}


@pytest.mark.parametrize("kind", LABELLED)
def test_containers_that_bring_their_classes(kind, photos):
    data = open_data(LABELLED[kind](photos, sorted(photos.rglob("*.png"))))
    assert list(data.labels["species" if "species" in data.labels else data.column(None)]) == CLASSES
    np.testing.assert_array_equal(pixels(data), pixels(open_data(photos)))


def test_order_splits_and_a_target_transform_are_kept(photos):
    import datasets as hub

    paths, folder = sorted(photos.rglob("*.png")), pixels(open_data(photos))
    whole = hub_set(paths)
    data = open_data(hub.DatasetDict(train=whole.select([30, 2]), test=whole.select([15])))
    assert (list(data.labels["label"]), list(data.labels["split"])) == (
        ["eel", "cat", "dog"],
        ["train", "train", "test"],
    )
    np.testing.assert_array_equal(pixels(data), folder[[30, 2, 15]])
    source = datasets.ImageFolder(photos, transforms.ToTensor(), target_transform=lambda code: int(code == 0))
    data = open_data(Subset(source, [30, 2]))
    assert (list(data.ids), list(data.labels["label"])) == (["eel/eel06.png", "cat/cat02.png"], ["0", "1"])
    assert source.transform and "transform is not applied" in data.summary()["account"][1]


def test_vectors_in_every_container():
    vectors, codes = blobs(each=4, dim=5)
    labels = [None if row == 0 else float(code) for row, code in enumerate(codes)]
    frame = pd.DataFrame(vectors)
    for held, given in [
        (vectors, labels),
        (torch.tensor(vectors), torch.tensor([np.nan, *codes[1:]])),
        (vectors.tolist(), {"label": labels}),
        (frame.assign(label=labels), None),
        (frame.set_axis(list("abcde"), axis=1).assign(kind=labels), "kind"),
        (pd.DataFrame({"box": [[0.0, 1.0]] * 12, "embedding": list(vectors), "label": labels}), None),
        (TensorDataset(torch.tensor(vectors), torch.tensor([np.nan, *codes[1:]])), None),
    ]:
        data = open_data(held, labels=given)
        np.testing.assert_allclose(embed(data).vectors, vectors, rtol=1e-6)
        assert list(data.labels["label"]) == ["", *map(str, codes[1:])]


def test_a_column_that_is_the_labels_is_never_part_of_the_vectors():
    vectors, codes = blobs(each=4, dim=3)
    frame = pd.DataFrame(np.column_stack([vectors, codes]))
    for labels in (3, frame[3], codes, {"label": codes.tolist()}):
        data = open_data(frame, labels=labels)
        np.testing.assert_allclose(embed(data).vectors, vectors, rtol=1e-6)
        assert list(data.labels["label"]) == list(map(str, codes))


def test_lists_of_whole_numbers_beside_paths_are_not_the_items(photos):
    frame = pd.DataFrame({"file": sorted(photos.rglob("*.png")), "tags": [[1, 2]] * 36})
    assert open_data(frame).has_images
    assert not open_data(frame.rename(columns={"tags": "features"})).has_images
    with pytest.raises(UserError, match="Drop one"):
        open_data(frame.assign(colour=[[0.5, 0.1]] * 36))


def test_what_may_be_misread_is_said():
    with pytest.warns(UserWarning, match="not part of the vectors: age"):
        open_data(pd.DataFrame({"a": [0.5, 1], "b": [0.1, 2], "age": [3, 4], "label": [0, 1]}))
    with pytest.warns(UserWarning, match="-1 is taken for a class"):
        open_data(np.eye(3), labels=[-1, 0, 1])
    assert not open_data(np.eye(2), labels=[-1, 1]).warnings


def test_a_joint_transform_is_not_applied_either():
    class Joint(datasets.VisionDataset):
        def __len__(self):
            return 2

        def __getitem__(self, row):
            return self.transforms(photo(row), row)

    data = open_data(Joint(transform=transforms.RandomInvert(1), target_transform=lambda code: code + 5))
    assert list(data.labels["label"]) == ["5", "6"]
    np.testing.assert_array_equal(pixels(data)[1], photo(1))


def test_later_changes_to_the_array_change_nothing():
    vectors, images = np.ones((3, 4), np.float32), np.full((5, 8, 8, 3), 9, np.uint8)
    opened = open_data(vectors), open_data(images)
    vectors *= 2
    images *= 2
    assert (embed(opened[0]).vectors == 1).all() and (pixels(opened[1]) == 9).all()
    assert (pixels(open_data(images)) == 18).all()


def test_one_scale_serves_all_images():
    dim, bright = np.ones((9, 9)), np.full((9, 9), 200.0)
    assert pixels(open_data([dim, bright]))[:, 0, 0, 0].tolist() == [1, 200]
    deep = np.stack([np.full((9, 9), level, np.uint16) for level in (0, 200, 1023, 4095, 4095)])
    assert pixels(open_data(deep))[:, 0, 0, 0].tolist() == [0, 12, 64, 255, 255]
    signed = np.full((2, 9, 9, 3), -1.0)
    assert (pixels(open_data(signed, intensity=(-3, 1))) == 128).all()


def test_a_picture_is_set_upright_as_its_file_is(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    photo(size=(30, 20)).save(tmp_path / "a.png", exif=exif)
    held, stored = open_data(Image.open(tmp_path / "a.png")), open_data(tmp_path / "a.png")
    np.testing.assert_array_equal(pixels(held), pixels(stored))


def test_an_unreadable_image_is_named_and_moves_no_label():
    with pytest.warns(UserWarning, match="Left out: 1 "):
        data = open_data([photo(0), b"nonsense", photo(1)], labels=list("abc"))
    assert data.classes_of("label") == {"0": "a", "2": "c"}


@pytest.mark.parametrize(
    ("held", "options", "message"),
    [
        (None, {}, "NoneType cannot be opened"),
        ({"a": 1}, {}, "dict cannot be opened"),
        ([], {}, "nothing in"),
        ([1, 2], {}, "Item 0 is of the type int"),
        (np.full((2, 9, 9), np.nan), {}, "nothing but NaN"),
        (np.zeros(5), {}, r"shape \[5\]"),
        (np.zeros((2, 40, 40, 40)), {}, "is no image"),
        (np.zeros((3, 40, 40)), {}, "one image or 3 grey"),
        (np.full((2, 3, 9, 9), -2.0), {}, "normalised"),
        (np.array([[1, np.nan]]), {}, "NaN"),
        (np.array([["a", "b"]]), {}, "not rows of real numbers"),
        ([[1, 2], [1]], {}, "Row 1 "),
        (np.ones((4, 2)), {"labels": [1, 2]}, "2 labels for the 4"),
        (np.ones((4, 2)), {"labels": np.eye(4)}, "argmax"),
        (np.ones((4, 2)), {"labels": 3}, "a class for each item"),
        (np.ones((4, 2)), {"labels": "kind"}, "no column 'kind'"),
        (np.ones((4, 2)), {"table": "a.csv"}, "table cannot be used"),
        (pd.DataFrame(np.eye(2)), {"labels": pd.Series(["a", "b"], index=[1, 0])}, "another order"),
        ([np.full((9, 9), 0.5), np.full((9, 9), 200.0)], {}, "one scale"),
        (["absent.png"], {}, "no file at"),
        (pd.DataFrame({"a": ["x"]}), {}, "No column"),
        (DataLoader([1]), {}, "loader.dataset"),
        ("demo", {"labels": [1]}, "table="),
    ],
)
def test_what_cannot_be_opened_says_what_was_expected(held, options, message):
    with pytest.raises(UserError, match=message):
        open_data(held, **options)


def test_the_line_for_an_npz_from_pandas_mends_it(tmp_path):
    frame = pd.DataFrame({"label": list("aab")}, dtype=object)
    np.savez(tmp_path / "it's.npz", embeddings=np.eye(3), label=frame["label"].to_numpy())
    with pytest.raises(UserError, match="object array") as refusal:
        open_data(tmp_path / "it's.npz")
    exec(str(refusal.value).partition("opens: ")[2], {"np": np})
    assert open_data(tmp_path / "it's-fixed.npz").counts("label") == {"a": 2, "b": 1}
