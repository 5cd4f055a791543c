"""The limits hold for what a container expands to, and are met before it is expanded."""

import io
import os
import shutil
import tarfile
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from fsl_core import UserError, open_data
from fsl_core.data import limits
from fsl_core.data.sources import archives
from fsl_core.data.tables import parquet
from tests.helpers import settings


def never(*_, **__):
    pytest.fail("It was read before it was refused.")


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
@pytest.mark.parametrize("form", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_a_tar_of_many_entries_is_counted_before_it_is_read(tmp_path, monkeypatch, mode, form):
    with tarfile.open(path := tmp_path / "many.tar", mode, format=form) as archive:
        for number in range(60):
            entry = tarfile.TarInfo(f"{'long' * number}{number}.txt")
            entry.size = 30 * number
            archive.addfile(entry, io.BytesIO(bytes(entry.size)))
    monkeypatch.setattr(archives, "_BLOCK_BYTES", 2048)
    monkeypatch.setattr(limits, "ZIP_ENTRIES", 60)
    archives._check_entries(path)  # which counts exactly
    monkeypatch.setattr(archives, "_COUNTED_AFTER", 1)
    monkeypatch.setattr(archives, "append", never)
    monkeypatch.setattr(limits, "ZIP_ENTRIES", 59)
    with pytest.raises(UserError, match="too many entries"):
        archives._check_entries(path)
    monkeypatch.setattr(limits, "ZIP_ENTRIES", 1)
    with pytest.raises(UserError, match="too many entries"):
        open_data(path)


def test_videos_in_a_compressed_tar_are_counted_and_not_copied(photos, tmp_path):
    for name in ("clip.MP4", "cat/clip.avi", "old.zip"):
        (photos / name).write_bytes(os.urandom(200_000))
    dataset = open_data(shutil.make_archive(tmp_path / "t", "gztar", photos))
    assert dataset.items.identity == open_data(photos).items.identity
    assert dataset.notices == open_data(photos).notices
    assert sum(pack.stat().st_size for pack in settings().cache_dir.rglob("*.bin")) < 200_000


@pytest.mark.parametrize("suffix", [".zip", ".npz", ".xlsx"])
def test_a_zip_of_many_entries_is_refused_before_it_is_listed(photos, tmp_path, monkeypatch, suffix):
    path = (tmp_path / shutil.make_archive(tmp_path / "z", "zip", photos)).rename(tmp_path / f"many{suffix}")
    monkeypatch.setattr(limits, "ZIP_ENTRIES", 5)
    monkeypatch.setattr(zipfile, "ZipFile", never)
    with pytest.raises(UserError, match="too many entries"):
        open_data(photos, table=path) if suffix == ".xlsx" else open_data(path)


LONG = ["x" * 1000] * 200
REPEATED = {
    "text": {"note": LONG},
    "category": {"note": pa.array(LONG).dictionary_encode()},
    "list of texts": {"note": [[text] for text in LONG]},
    "struct": {"note": [{"text": text} for text in LONG]},
    "list of numbers": {"tags": [[0] * 100] * 200},
    "columns": {f"c{number}": [0] * 200 for number in range(100)},
}


@pytest.mark.parametrize("case", REPEATED)
def test_a_parquet_table_is_measured_as_it_unpacks(photos, tmp_path, monkeypatch, case):
    pq.write_table(pa.table({"file": ["cat00.png"] * 200, **REPEATED[case]}), path := tmp_path / "t.parquet")
    monkeypatch.setattr(limits, "TABLE_BYTES", 100_000)
    monkeypatch.setattr(parquet, "_cells", never)
    assert path.stat().st_size < 100_000
    with pytest.raises(UserError, match="too many bytes when unpacked"):
        open_data(photos, table=path)


@pytest.mark.parametrize("items", [{"embedding": [[1.0, 2.0]] * 200}, {"image": [b"x"] * 200}])
def test_so_are_the_columns_beside_vectors_and_images(tmp_path, monkeypatch, items):
    pq.write_table(pa.table({**items, "note": LONG}), path := tmp_path / "t.parquet")
    monkeypatch.setattr(limits, "TABLE_BYTES", 100_000)
    with pytest.raises(UserError, match="too many bytes when unpacked"):
        open_data(path)


def test_a_parquet_table_within_the_limit_is_not_overcounted(photos, tmp_path, monkeypatch):
    names = pa.array([f"class {number:04d}" for number in range(1000)])
    table = pa.table({"file": ["cat00.png"] * 1000, "a": names, "b": names.dictionary_encode()})
    pq.write_table(table, path := tmp_path / "t.parquet")
    monkeypatch.setattr(limits, "TABLE_BYTES", 100_000)
    assert parquet.read_rows(path, path.name)[-1] == ("cat00.png", "class 0999", "class 0999")


def test_a_workbook_is_measured_with_its_shared_texts_written_out(photos, tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    for text in LONG:
        book.active.append(["cat00.png", text])
    book.save(path := tmp_path / "t.xlsx")
    monkeypatch.setattr(limits, "TABLE_BYTES", 100_000)
    with pytest.raises(UserError, match="too many bytes when unpacked"):
        open_data(photos, table=path)
    monkeypatch.undo()
    monkeypatch.setattr(limits, "TABLE_ROWS", 100)
    monkeypatch.setattr(openpyxl, "load_workbook", never)
    with pytest.raises(UserError, match="too many rows"):
        open_data(photos, table=path)


def test_vectors_are_measured_as_float32_and_other_arrays_are_not_loaded(tmp_path, monkeypatch):
    bits = np.eye(100, dtype=bool)
    np.save(tmp_path / "v.npy", bits)
    np.savez_compressed(tmp_path / "v.npz", embeddings=bits)
    np.savez_compressed(tmp_path / "few.npz", embeddings=bits[:5], images=bits)
    monkeypatch.setattr(limits, "VECTOR_BYTES", 30_000)
    assert len(open_data(tmp_path / "few.npz")) == 5
    for name in ("v.npy", "v.npz"):
        with pytest.raises(UserError, match="too many bytes of vectors"):
            open_data(tmp_path / name)


def test_damage_inside_a_compressed_npz_is_named(tmp_path):
    np.savez_compressed(path := tmp_path / "v.npz", embeddings=np.arange(4000.0).reshape(-1, 4))
    content = path.read_bytes()
    path.write_bytes(content[:70] + b"\xff" * 50 + content[120:])
    with pytest.raises(UserError, match="not a whole NumPy file"):
        open_data(path)


@pytest.mark.filterwarnings("error")
def test_pillow_does_not_warn_below_our_limit():
    header = b"P5 12000 13000 255 "
    assert Image.open(io.BytesIO(header)).size == (12000, 13000)
