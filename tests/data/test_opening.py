import os
import shutil
import zipfile

import numpy as np
import pytest

from fsl_core import UserError, embed, open_data
from fsl_core.data import limits
from tests.helpers import photo, write_images


def labels(dataset):
    return dataset.summary()["labels"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["1.png", "2.JPG"], {}),
        (["a/1.png", "a/2.Jpeg", "b/3.TIF", "loose.png"], {"label": {"a": 2, "b": 1}}),
        (["x/y/a/1.png", "x/y/b/2.png"], {"label": {"a": 1, "b": 1}}),
        (["train/1.png", "car/2.png"], {"label": {"car": 1, "train": 1}}),
        (
            ["Train/a/1.png", "valid/a/2.png", "test/b/3.png"],
            {"label": {"a": 2, "b": 1}, "split": {"test": 1, "train": 1, "val": 1}},
        ),
        (["a/train/1.png", "b/test/2.png"], {"label": {"a": 1, "b": 1}, "split": {"test": 1, "train": 1}}),
        (["p/a/1.png", "q/a/2.png"], {"label": {"p/a": 1, "q/a": 1}, "level1": {"p": 1, "q": 1}, "level2": {"a": 2}}),
    ],
)
def test_folders_give_labels(tmp_path, names, expected):
    dataset = open_data(write_images(tmp_path / "data", names))
    assert (labels(dataset), list(dataset.ids)) == (expected, sorted(names))


@pytest.mark.parametrize("wrapped", [True, False])
def test_a_zip_is_its_folder(photos, tmp_path, wrapped):
    archive = shutil.make_archive(tmp_path / "packed", "zip", *([tmp_path, "photos"] if wrapped else [photos]))
    assert (open_data(archive).items.identity, labels(open_data(archive))) == (
        open_data(photos).items.identity,
        labels(open_data(photos)),
    )


def test_clutter_never_becomes_an_image_or_a_class(photos, tmp_path):
    clean = open_data(photos).summary()
    write_images(photos, [".hidden/a.png", "__MACOSX/cat/a.png", "cat/._a.png", "cat/.ipynb_checkpoints/a.png"])
    (photos / "cat" / "Thumbs.db").write_bytes(b"x")
    (photos / "empty").mkdir()
    assert (
        open_data(photos).summary() == open_data(shutil.make_archive(tmp_path / "z", "zip", photos)).summary() == clean
    )


def test_bad_files_are_listed_and_the_rest_stay_aligned(photos):
    before = embed(open_data(photos), "pixels")
    (photos / "cat" / "cat00.png").write_bytes(b"")
    (photos / "dog" / "dog03.png").write_bytes((photos / "dog" / "dog03.png").read_bytes()[:900])
    after = embed(open_data(photos), "pixels")
    assert [(id_, reason.split()[0]) for id_, reason in after.dataset.skipped] == [
        ("cat/cat00.png", "empty"),
        ("dog/dog03.png", "truncated"),
    ]
    np.testing.assert_array_equal(after.vectors, before.vectors[before.dataset.rows(after.dataset.ids)])
    assert [id_[:3] for id_ in after.dataset.ids] == list(after.dataset.labels["label"])


def test_an_image_that_fails_only_when_encoded_is_skipped(photos):
    dataset = open_data(photos)
    (photos / "cat" / "cat01.png").unlink()
    embeddings = embed(dataset, "pixels")
    assert [id_ for id_, _ in embeddings.dataset.skipped] == ["cat/cat01.png"]
    assert len(embeddings.vectors) == len(embeddings.dataset) == 35


def test_links_are_followed_and_loops_end(photos, tmp_path):
    (photos / "cat" / "loop").symlink_to(photos)
    (photos / "cat" / "up").symlink_to(tmp_path)
    (photos / "self.png").symlink_to(photos / "self.png")
    (photos / "fox").symlink_to(write_images(tmp_path / "elsewhere", ["1.png"]))
    dataset = open_data(photos)
    assert labels(dataset) == {"label": {"cat": 12, "dog": 12, "eel": 12, "fox": 1}}
    assert [id_ for id_, _ in dataset.skipped] == ["self.png"]


def test_the_data_is_never_written_to(photos):
    def snapshot():
        return {path: path.stat().st_mtime_ns for path in (photos, *photos.rglob("*"))}

    for path in snapshot():
        path.chmod(0o555)
    before = snapshot()
    assert len(embed(open_data(photos), "pixels").vectors) == 36
    assert snapshot() == before


def test_zip_entries_cannot_leave_their_folder(photos, tmp_path):
    with zipfile.ZipFile(tmp_path / "evil.zip", "w") as archive:
        for name in ("a/1.png", "b/2.png", "../out.png", "/abs.png", "C:/win.png"):
            archive.writestr(name, (photos / "cat" / "cat00.png").read_bytes())
    dataset = open_data(tmp_path / "evil.zip")
    assert (list(dataset.ids), len(dataset.skipped)) == (["a/1.png", "b/2.png"], 3)
    assert not list(tmp_path.rglob("out.png"))


@pytest.mark.parametrize("limit", ["ZIP_ENTRIES", "ZIP_BYTES"])
def test_a_zip_past_a_limit_is_refused(photos, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(UserError, match="the limit is 5"):
        open_data(shutil.make_archive(tmp_path / "z", "zip", photos))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gone", "no folder or file"),
        ("a.zip", "not a whole zip"),
        ("a.doc", "cannot be opened"),
        ("a.npz", "not a whole NumPy"),
        ("", "holds no images"),
    ],
)
def test_unusable_data_is_named(tmp_path, name, message):
    if "." in name:
        (tmp_path / name).write_text("nonsense")
    with pytest.raises(UserError, match=message):
        open_data(tmp_path / name)


def test_where_keeps_alternatives_and_names_a_wrong_value(photos):
    assert labels(open_data(photos, where=["label=cat", "LABEL=eel"])) == {"label": {"cat": 12, "eel": 12}}
    with pytest.raises(UserError, match="Its values are: cat, dog, eel"):
        open_data(photos, where={"label": "cow"})


def test_a_confined_server_sees_only_its_folder(photos, tmp_path, monkeypatch):
    secret = write_images(tmp_path / "secret", ["1.png"])
    (photos / "leak").symlink_to(secret)
    monkeypatch.setenv("FEWSHOT_DATA_ROOT", str(photos))
    assert len(open_data(".")) == 36
    for path in (secret, "../secret", "leak"):
        with pytest.raises(UserError, match="outside the data folder"):
            open_data(path)
    with pytest.raises(UserError, match="outside the data folder"):
        open_data("cat", table=secret / "labels.csv")


def test_an_edit_that_keeps_size_and_time_is_seen(tmp_path):
    path = write_images(tmp_path / "data", ["1.bmp"]) / "1.bmp"
    before, times = open_data(path.parent).items.identity, path.stat()
    photo(9).save(path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert open_data(path.parent).items.identity != before


def test_stored_vectors(tmp_path):
    np.savez(
        tmp_path / "a.npz",
        embeddings=np.eye(3),
        id=["x", "y", "z"],
        label=[7, 7, 8],
        size=[1.0, np.nan, 2.5],
        short=[1],
    )
    (tmp_path / "t.csv").write_text("id,site\nz,north\nx,south\n")
    dataset = open_data(tmp_path / "a.npz", table=tmp_path / "t.csv")
    assert {k: list(v) for k, v in dataset.labels.items()} == {
        "label": ["7", "7", "8"],
        "size": ["1", "", "2.5"],
        "site": ["south", "", "north"],
    }
    assert "'short' has 1 entries" in dataset.summary()["warnings"][0]


def test_an_npy_takes_its_table_in_order(tmp_path):
    np.save(tmp_path / "a.npy", np.eye(3))
    (tmp_path / "t.csv").write_text("My export\n\nfile_name,label\nc.png,007\nb.png,7\na.png,NA\n")
    dataset = open_data(tmp_path / "a.npy", table=tmp_path / "t.csv")
    assert dataset.classes_of("label") == {"c.png": "007", "b.png": "7", "a.png": "NA"}
    (tmp_path / "t.csv").write_text("label\na\n")
    with pytest.raises(UserError, match="1 rows below its header for 3 vectors"):
        open_data(tmp_path / "a.npy", table=tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"embeddings": [[1, 2], [np.nan, 1], [np.inf, -np.inf]], "id": ["a", "b", "c"]}, r"rows 1 \(b\), 2 \(c\)"),
        ({"embeddings": np.eye(2), "label": np.array([{}, 1], dtype=object)}, "never loaded"),
        ({"features": np.eye(2)}, "only: features"),
        ({"embeddings": np.ones(3)}, "not rows of real numbers"),
        ({"embeddings": np.eye(2), "id": ["a", "a"]}, "same id: a"),
        ({"embeddings": np.eye(2), "format_version": 3}, "later release"),
    ],
)
def test_bad_vectors_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(UserError, match=message):
        open_data(tmp_path / "a.npz")
