"""A batch is classified in chunks, leaves nothing in the cache, and resumes after an interruption."""

import io
import os
import shutil
import tarfile
import time
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

from fsl_core import embed, load_model, open_data
from fsl_core.base import scratch
from fsl_core.classifier.model import Model
from fsl_core.classifier.scoring import score
from fsl_core.classifier.trust import source
from fsl_core.encoders.embeddings import embed as embedding
from fsl_core.encoders.embeddings.encoding import Encoding
from fsl_core.encoders.embeddings.store import cache_usage, clear_cache
from fsl_core.figures.text import to_csv, write_csv
from fsl_core.reports import registry
from fsl_core.reports.kinds import predict as kind
from fsl_core.specs.request import PredictionSpec
from tests.helpers import damage_jpeg, fitted_on_pixels, photo, settings, write_photos

COUNT = 22


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWSHOT_HOME", str(folder / "home"))
        fitted_on_pixels(open_data(write_photos(folder / "photos", ("cat", "dog")))).save(folder / "model")
    return folder / "model"


@pytest.fixture
def batch(tmp_path, monkeypatch):
    """Cats, dogs and strangers, in chunks of five."""
    monkeypatch.setattr(embedding, "_CHUNK_ROWS", 5)
    (folder := tmp_path / "batch").mkdir()
    for number in range(COUNT):
        photo(100 + number, number % 3).save(folder / f"{number:02d}.png")
    return folder


@pytest.fixture
def encoded(monkeypatch):
    """The size of each batch that goes through an encoder."""
    sizes, encode = [], Encoding._encode
    monkeypatch.setattr(Encoding, "_encode", lambda *given: sizes.append(len(given[1])) or encode(*given))
    return sizes


def interrupt(model, data, after=15, **options):
    def progress(stage, done, total):
        if stage == "Classifying" and done > after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        load_model(model).predict(data, progress=progress, **options)


def cached_bytes(home):
    return sum(cache_usage(home / "cache").values())


def assert_same(table, expected):
    pd.testing.assert_frame_equal(table, expected, check_exact=True)
    assert table.attrs == expected.attrs


def test_the_size_of_a_chunk_changes_no_row_and_no_verdict(model, batch, monkeypatch):
    for name in ("00", "05", "06", "21"):
        (batch / f"{name}.png").write_bytes(b"")
    for number in range(5):
        photo(number).save(batch / f"07-{number}.jpg")
        damage_jpeg(batch / f"07-{number}.jpg")
    monkeypatch.setattr(source, "MOST_JUDGED", 9)
    monkeypatch.setattr(source, "_MOST_STRANGERS", 4)
    in_chunks = load_model(model).predict(batch, unknown=True)
    monkeypatch.setattr(embedding, "_CHUNK_ROWS", 100)
    whole = load_model(model).predict(batch, unknown=True)
    assert list(whole["id"]) == sorted(path.name for path in batch.iterdir())
    assert ((whole["decision"] == "unreadable").sum(), whole["stranger_group"].sum()) == (9, 4)
    pd.testing.assert_frame_equal(in_chunks, whole)
    assert in_chunks.attrs == whole.attrs


@pytest.mark.long
def test_labelled_images_are_encoded_once_and_leave_nothing(model, batch, home, tmp_path, encoded, fewshot):
    for number, path in enumerate(sorted(batch.iterdir())):
        (folder := batch / ("cat", "dog", "eel")[number % 3]).mkdir(exist_ok=True)
        path.rename(folder / path.name)
    with tarfile.open(tmp_path / "batch.tar.gz", "w:gz") as archive:
        archive.add(batch, ".")
    for data in (batch, tmp_path / "batch.tar.gz"):
        encoded.clear()
        answer = fewshot("predict", model, data, "--out", tmp_path / "p.csv")
        assert (answer["score"]["accuracy"], sum(encoded), cached_bytes(home)) == (1, COUNT, 0)
    fewshot("predict", model, batch, "--out", tmp_path / "p.csv", "--heat-maps", tmp_path / "heat")
    assert cached_bytes(home) < 100  # the encoder's pace
    assert (tmp_path / "p.csv").read_bytes() == to_csv(load_model(model).predict(batch))


def test_the_scored_sample_keeps_a_rare_class_whole(model, tmp_path, monkeypatch, fewshot):
    for number, code in enumerate([0] * 27 + [1] * 3):
        (folder := tmp_path / "test" / ("cat", "dog")[code]).mkdir(parents=True, exist_ok=True)
        photo(100 + number, code).save(folder / f"{number}.png")
    monkeypatch.setattr(score, "MOST_SCORED", 20)
    answer = fewshot("predict", model, tmp_path / "test", "--out", tmp_path / "p.csv")
    assert (answer["images"], answer["score"]["images"], answer["score"]["left_out"]) == (30, 20, 10)
    classes = {name: (found["images"], found["precision"]) for name, found in answer["score"]["classes"].items()}
    assert classes == {"cat": (17, None), "dog": (3, None)}
    assert fewshot("evaluate", model, tmp_path / "test")["left_out"] == 0


def test_what_is_cached_is_not_encoded_again(model, batch, encoded):
    embed(open_data(batch).take(np.arange(12)), "pixels")
    encoded.clear()
    load_model(model).predict(batch)
    assert sum(encoded) == COUNT - 12


def test_only_a_small_job_joins_the_cache(model, batch, home, monkeypatch):
    data = open_data(batch)
    before, tables = cached_bytes(home), []
    for most, grows in ((COUNT - 1, False), (COUNT, True)):
        monkeypatch.setattr(kind, "_MOST_CACHED", most)
        tables.append(registry.run(data, PredictionSpec(str(model)), settings()))
        assert (cached_bytes(home) > before) == grows
    assert_same(*tables)


def test_an_interrupted_run_resumes(model, batch, home, tmp_path, encoded, fewshot):
    expected = to_csv(load_model(model).predict(batch))
    interrupt(model, batch)
    encoded.clear()
    answer = fewshot("predict", model, batch, "--out", tmp_path / "p.csv")
    assert (answer["resumed"], sum(encoded)) == (15, COUNT - 15)
    assert (tmp_path / "p.csv").read_bytes() == expected
    assert not list(home.glob("cache/scratch/*"))


def test_other_open_data_leaves_an_interrupted_run_to_be_resumed(model, batch, photos, encoded):
    interrupt(model, open_data(batch))
    load_model(model).predict(open_data(photos))
    encoded.clear()
    load_model(model).predict(open_data(batch))
    assert sum(encoded) == COUNT - 15


def damage_a_chunk(batch, home):
    path = min(home.glob("cache/scratch/*/chunks-*/*"))
    path.write_bytes(path.read_bytes().replace(b"cat", b"dog"))


@pytest.mark.parametrize(
    "change",
    [
        lambda batch, home: photo(7, 1).save(batch / "03.png"),
        lambda batch, home: (batch / "03.png").unlink(),
        lambda batch, home: photo(7, 1).save(batch / "99.png"),
        damage_a_chunk,
    ],
)
def test_no_answer_is_stale_after_a_change(model, batch, home, change):
    interrupt(model, batch)
    change(batch, home)
    assert_same(load_model(model).predict(batch), load_model(model).predict(batch))


def test_other_options_and_another_model_start_afresh(model, batch, tmp_path, fewshot):
    shutil.copy(model, own := tmp_path / "model")
    command = ["predict", own, batch, "--out", tmp_path / "p.csv"]
    for flags in (["--unknown"], ["--precision", "0"], ["--intensity", "0,100"]):
        interrupt(own, batch)
        assert fewshot(*command, *flags)["resumed"] == 0
    interrupt(own, batch)
    earlier = load_model(own)
    Model(earlier.info, {**earlier.tensors, "support": earlier.tensors["support"].flip(0)}).save(own)
    assert fewshot(*command)["resumed"] == 0


@pytest.mark.parametrize("meanwhile", [lambda path: path.unlink(), lambda path: photo(7, 1).save(path)])
def test_a_file_that_was_away_or_another_for_a_while_is_read_again(model, batch, meanwhile):
    data, content = open_data(batch), (batch / "03.png").read_bytes()
    expected = load_model(model).predict(data)
    meanwhile(batch / "03.png")
    interrupt(model, data)
    (batch / "03.png").write_bytes(content)
    assert_same(load_model(model).predict(data), expected)


def test_clearing_the_cache_during_a_run_loses_no_row(model, batch, home):
    def progress(stage, done, total):
        if (stage, done) == ("Classifying", 10):
            clear_cache(home / "cache")

    assert_same(load_model(model).predict(batch, progress=progress), load_model(model).predict(batch))


def test_two_runs_at_once_have_a_folder_each_and_an_abandoned_one_goes(home):
    def leave_a_file(own):
        (folder := own.scratch_dir).mkdir()
        (folder / "file").touch()
        for path in (folder / "file", folder, folder.with_suffix(".lock")):
            os.utime(path, (time.time() - (scratch.KEPT_DAYS + 1) * 86_400,) * 2)
        return folder

    with pytest.raises(KeyboardInterrupt), scratch.resumable(settings(), "key") as first:
        folder = leave_a_file(first)
        with scratch.resumable(settings(), "key") as second:
            assert second.scratch_dir != folder
        assert (folder / "file").exists()
        raise KeyboardInterrupt
    assert folder.exists()
    with scratch.resumable(settings(), "another key"):
        assert not folder.exists()
    assert not list(home.glob("cache/scratch/*"))


def test_a_run_that_ends_leaves_the_next_its_lock(monkeypatch):
    release, folders = FileLock.release, []

    def release_to_the_next(lock, *given, **named):
        monkeypatch.setattr(FileLock, "release", release)
        release(lock, *given, **named)
        folders.append(running.enter_context(scratch.resumable(settings(), "key")).scratch_dir)

    with ExitStack() as running:
        with scratch.resumable(settings(), "key"):
            monkeypatch.setattr(FileLock, "release", release_to_the_next)
        with scratch.resumable(settings(), "key") as third:
            assert third.scratch_dir != folders[0]


@pytest.mark.parametrize("last", ["plain", "Bär", "a\rb", "ä\r", "=1"])
def test_a_table_in_pieces_gives_the_same_file(last):
    table, file = pd.DataFrame({"id": ["a", "b", last], "n": [0.1, 2, 3]}), io.BytesIO()
    write_csv(file, lambda: (table[:2], table[2:]))
    assert file.getvalue() == to_csv(table)
    assert pd.read_csv(io.BytesIO(file.getvalue()))["id"][2].lstrip("'") == last


def test_another_request_leaves_an_interrupted_run_to_resume(model, batch):
    classifier, spec = load_model(model), open_data(batch).spec
    with pytest.raises(KeyboardInterrupt), classifier.scratch(settings(), spec, False, 0.95) as interrupted:
        interrupted.scratch_dir.mkdir()
        raise KeyboardInterrupt
    classifier.predict(open_data(batch, exclude="*1*"))
    classifier.predict(batch, precision=0.5)
    classifier.predict(photo())
    assert interrupted.scratch_dir.exists()
    classifier.predict(open_data(batch))
    assert not interrupted.scratch_dir.exists()
