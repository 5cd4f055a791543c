import inspect
import io
import json
import shutil
import struct
import tarfile
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torchvision

from fsl_core import UserError, embed, open_data
from fsl_core.data import limits
from fsl_core.data.browsing import data_stamp, is_part_of, openable_near
from fsl_core.data.vectors import holds_vectors, is_saved_vectors, save_vectors
from fsl_core.specs.data import DataSpec
from tests.helpers import photo, settings, vector_data, write_images


def png(seed):
    file = io.BytesIO()
    photo(seed).save(file, "PNG")
    return file.getvalue()


@pytest.mark.parametrize("kind", ["tar", "gztar", "bztar", "xztar"])
def test_a_tar_is_its_folder_and_a_cut_one_is_refused(photos, tmp_path, kind):
    archive = tmp_path / shutil.make_archive(tmp_path / "packed", kind, photos)
    for _ in range(2):
        dataset = open_data(archive)
        assert (dataset.name, dataset.items.identity) == ("packed", open_data(photos).items.identity)
        assert dataset.images.image(0).tobytes() == photo(0).tobytes()
    with tarfile.open(archive) as opened:
        between_files = opened.getmembers()[9].offset
    content = archive.read_bytes()
    for length in (len(content) // 2, between_files if kind == "tar" else len(content) - 4):
        archive.write_bytes(content[:length])
        with pytest.raises(UserError, match="not a whole tar"):
            open_data(archive)


def test_a_tar_follows_links_only_within_itself(tmp_path):
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as archive:
        for name in ("a/1.png", "../out.png"):
            entry = tarfile.TarInfo(name)
            entry.size = len(png(0))
            archive.addfile(entry, io.BytesIO(png(0)))
        links = [("b/2.png", "a/1.png", tarfile.LNKTYPE), ("b/3.png", "../a/1.png", tarfile.SYMTYPE)]
        for name, target, kind in [*links, ("b/4.png", str(write_images(tmp_path, ["x.png"]) / "x.png"), b"2")]:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = kind, target
            archive.addfile(entry)
    dataset = open_data(tmp_path / "a.tgz")
    assert dataset.ids.tolist() == ["a/1.png", "b/2.png", "b/3.png"]
    assert sorted(id_ for id_, _ in dataset.skipped) == ["../out.png", "b/4.png"]


@pytest.mark.parametrize("limit", ["ZIP_ENTRIES", "ZIP_BYTES"])
def test_a_tar_past_a_limit_is_refused(photos, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(UserError, match="the limit is 5"):
        open_data(shutil.make_archive(tmp_path / "t", "gztar", photos))


@pytest.mark.parametrize(("encoding", "name"), [("gbk", "红色"), ("cp932", "表示"), ("cp866", "кот.")])
def test_legacy_names_warn_until_their_encoding_is_given(tmp_path, encoding, name):
    path = tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("@@@@/1.png", png(1))
        archive.writestr("b/2.png", png(2))
    path.write_bytes(path.read_bytes().replace(b"@@@@", name.encode(encoding)))
    assert "--name-encoding" in open_data(path).summary()["warnings"][0]
    dataset = open_data(path, name_encoding=encoding)
    assert (dataset.counts("label"), dataset.warnings) == ({name: 1, "b": 1}, ())
    for wrong, message in (("utf-8", "are not utf-8"), ("klingon", "not an encoding")):
        with pytest.raises(UserError, match=message):
            open_data(path, name_encoding=wrong)


def test_a_legacy_name_that_the_zip_repeats_as_utf_8_needs_no_encoding(tmp_path):
    path, stored, unicode = tmp_path / "a.zip", "红色/1.png".encode("gbk"), "红色/1.png".encode()
    entry = zipfile.ZipInfo("@@@@/1.png")
    entry.extra = struct.pack("<HHBI", 0x7075, 5 + len(unicode), 1, zlib.crc32(stored)) + unicode
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(entry, png(1))
        archive.writestr("b/2.png", png(2))
    path.write_bytes(path.read_bytes().replace(b"@@@@/1.png", stored))
    dataset = open_data(path)
    assert (dataset.counts("label"), dataset.warnings) == ({"红色": 1, "b": 1}, ())


@pytest.mark.parametrize("method", [zipfile.ZIP_LZMA, zipfile.ZIP_BZIP2])
def test_other_compressions_open_and_their_damage_is_listed(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        for n in range(3):
            archive.writestr(f"{n}.png", png(n))
    content = (tmp_path / "a.zip").read_bytes()
    (tmp_path / "a.zip").write_bytes(content[:44] + b"\xff" * 40 + content[84:])
    dataset = open_data(tmp_path / "a.zip")
    assert (dataset.ids.tolist(), [id_ for id_, _ in dataset.skipped]) == (["1.png", "2.png"], ["0.png"])


def test_one_image_is_data_without_its_neighbours(photos):
    dataset = open_data(photos / "dog/dog03.png")
    assert (dataset.ids.tolist(), dataset.labels) == (["dog03.png"], {})
    assert not is_part_of(photos / "dog/dog04.png", dataset)


def write_shard(path, seeds, labels, named=True):
    images = [{"bytes": png(seed), "path": f"shots/{seed}.png" if named else None} for seed in seeds]
    features = {"image": {"_type": "Image"}, "label": {"names": ["cat", "dog"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"mask": images[::-1], "image": images, "label": labels}, metadata=metadata), path)
    return path


def test_parquet_images_have_their_names_and_classes(tmp_path):
    path = write_shard(tmp_path / "a.parquet", [5, 6, 7], [1, 0, -1])
    dataset = open_data(path)
    assert (len(dataset), dataset.classes_of("label")) == (3, {"5.png": "dog", "6.png": "cat"})
    assert dataset.images.image(0).tobytes() == photo(5).tobytes()
    assert open_data(write_shard(path, [5], [0])).counts("label") == {"cat": 1}
    assert not holds_vectors(path)


def test_a_folder_of_shards_is_one_data_set(tmp_path):
    folder = write_images(tmp_path / "hub", ["figure.png"])
    write_shard(folder / "data/train-00000-of-00002.parquet", [1, 2], [0, 1], named=False)
    write_shard(folder / "data/train-00001-of-00002.parquet", [3], [1], named=False)
    last = write_shard(folder / "data/validation-00000-of-00001.parquet", [4], [0], named=False)
    dataset = open_data(folder)
    assert dataset.summary()["labels"] == {"label": {"cat": 2, "dog": 2}, "split": {"train": 3, "val": 1}}
    assert is_part_of(last, dataset)
    assert open_data(shutil.make_archive(tmp_path / "z", "zip", folder)).items.identity == dataset.items.identity
    last.write_bytes(last.read_bytes()[:500])
    with pytest.raises(UserError, match=r"validation.* is not a whole Parquet file"):
        open_data(folder)


MATRIX = np.arange(24, dtype=np.float32).reshape(3, 8)


@pytest.mark.parametrize(
    "columns",
    [
        {"bbox": [[1.0, 2.0]] * 3, "clip": MATRIX.tolist()},
        {"embedding": pa.FixedSizeListArray.from_arrays(MATRIX.ravel().astype(np.float16), 8)},
        {f"dim_{n}": MATRIX[:, n] for n in range(8)},
    ],
)
def test_parquet_vectors(tmp_path, columns):
    pq.write_table(
        pa.table({"file_name": ["a", "b", "c"], "label": [1.0, None, 2.0], **columns}), tmp_path / "v.parquet"
    )
    dataset = open_data(tmp_path / "v.parquet")
    np.testing.assert_array_equal(dataset.items.vectors, MATRIX)
    assert (list(dataset.labels), dataset.classes_of("label")) == (["label"], {"a": "1", "c": "2"})
    assert holds_vectors(tmp_path / "v.parquet")


def test_uneven_parquet_vectors_are_refused(tmp_path):
    pq.write_table(pa.table({"emb": [[1.0, 2.0], None, [3.0, 4.0]]}), tmp_path / "v.parquet")
    with pytest.raises(UserError, match=r"Row 1 .* has 0 numbers"):
        open_data(tmp_path / "v.parquet")


def test_browsing_knows_the_containers(photos, tmp_path):
    shard = write_shard(photos / "a.parquet", [1], [0])
    write_images(photos, ["one.avif"])
    (photos / "b.tar.gz").touch()
    assert {"a.parquet", "b.tar.gz", "one.avif"} <= set(openable_near(str(photos), settings()).values())
    assert data_stamp(DataSpec(str(shard)), settings()).files == 1


def test_one_long_cell_does_not_inflate_stored_vectors(tmp_path):
    notes = ["x" * 100_000, *["short"] * 999]
    dataset = vector_data(np.ones((1000, 2)), label=["a", "b"] * 500, note=notes)
    save_vectors(tmp_path / "v.npz", dataset, dataset.items.vectors)
    assert (tmp_path / "v.npz").stat().st_size < 200_000
    assert open_data(tmp_path / "v.npz").labels["note"].tolist() == notes
    assert is_saved_vectors(tmp_path / "v.npz")
    with np.load(tmp_path / "v.npz") as file:
        assert (file["id"][1], file["label"][1], file["format_version"]) == ("v1", "b", 2)


@pytest.mark.parametrize("swapped", ["data/cat/1.png", "data/cat", "data", "linked.png"])
def test_a_link_swapped_in_after_opening_does_not_escape(tmp_path, monkeypatch, swapped):
    root = write_images(tmp_path / "root", ["data/cat/1.png", "linked.png"])
    secret = write_images(tmp_path / "secret", ["other.png", "data/cat/1.png", "linked.png"])
    (root / "data/cat/2.png").symlink_to(root / "linked.png")
    monkeypatch.setenv("FEWSHOT_DATA_ROOT", str(root))
    source = open_data("data").images.pixels.source
    id_ = "cat/2.png" if swapped == "linked.png" else "cat/1.png"
    assert source.read(id_) == (root / "data" / id_).read_bytes()
    (root / swapped).rename(tmp_path / "aside")
    (root / swapped).symlink_to(secret / swapped)
    with pytest.raises(OSError, match="replaced by a link"):
        source.read(id_)


def test_a_swapped_image_is_skipped_and_never_encoded(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("FEWSHOT_DATA_ROOT", str(photos))
    dataset = open_data(".")
    (photos / "cat/cat00.png").unlink()
    (photos / "cat/cat00.png").symlink_to(write_images(tmp_path / "secret", ["a.png", "b.png"]) / "b.png")
    assert [id_ for id_, _ in embed(dataset, "pixels").dataset.skipped] == ["cat/cat00.png"]


@pytest.mark.parametrize("left", ["the archive", "half the archive", "no archive"])
def test_a_half_unpacked_download_is_completed(tmp_path, monkeypatch, left):
    whole = write_images(tmp_path / "whole/dtd/images", ["banded/1.jpg", "woven/2.jpg"]).parent
    (whole / "labels").mkdir()
    (whole / "labels/train1.txt").write_text("banded/1.jpg\nwoven/2.jpg\n")
    archive = tmp_path / shutil.make_archive(tmp_path / "dtd-r1.0.1", "gztar", tmp_path / "whole")
    downloads = []

    def download(url, download_root, md5):
        downloads.append(url)
        torchvision.datasets.utils.extract_archive(archive, download_root)

    monkeypatch.setattr(torchvision.datasets.dtd, "download_and_extract_archive", download)
    root = settings().cache_dir / "downloads/dtd"
    shutil.copytree(whole, root / "dtd/dtd", ignore=shutil.ignore_patterns("woven"))
    if left != "no archive":
        (root / "dtd" / archive.name).write_bytes(archive.read_bytes()[: 900 if "half" in left else None])
    assert open_data("dtd").counts("label") == {"banded": 1, "woven": 1}
    assert len(downloads) == (0 if left.startswith("the") else 1)


def test_names_and_globs_apply_to_parquet_and_to_vectors(tmp_path):
    write_shard(tmp_path / "hub/train.parquet", [10, 21, 22], [0, 1, 1])
    write_shard(tmp_path / "hub/test.parquet", [33], [0])
    np.savez(tmp_path / "v.npz", embeddings=np.eye(3), id=["10.png", "21.png", "22.png"])
    for data, exclude in (("hub", ["test.parquet", "22.png"]), ("v.npz", "22.png")):
        dataset = open_data(tmp_path / data, exclude=exclude, from_name={"tens": r"(\d)"})
        assert (dataset.classes_of("tens"), dataset.warnings) == ({"10.png": "1", "21.png": "2"}, ())


def test_every_way_of_reading_is_a_keyword():
    assert set(DataSpec.__struct_fields__) - {"edits"} <= set(inspect.signature(open_data).parameters)
