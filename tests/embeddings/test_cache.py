import errno
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from fsl_core import UserError, compare, embed, open_data
from fsl_core.base.storage import content_digest
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import Images
from fsl_core.encoders.embeddings import encoding
from fsl_core.encoders.embeddings.store import clear_cache
from fsl_core.encoders.encoder import Encoder
from tests.helpers import FEWSHOT, photo, write_photos


def encode(folder, **options):
    return embed(open_data(folder), "pixels", **options)


def test_only_new_content_is_encoded(photos, tmp_path):
    assert [encode(photos).encoding.encoded for _ in range(2)] == [36, 0]
    photo(99).save(photos / "cat" / "new.png")
    photo(98).save(photos / "dog" / "dog00.png")
    assert encode(photos).encoding.encoded == 2
    moved = Path(shutil.move(photos, tmp_path / "moved"))
    (moved / "cat").rename(moved / "lion")
    assert encode(moved).encoding.encoded == 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[: len(b) // 2],
        lambda b: b[:-9] + b"x" + b[-8:],
        lambda b: b[:20] + b"((" + b[22:],
        lambda b: b[:200] + b"\xff" + b[201:],
    ],
)
def test_a_damaged_shard_is_rebuilt(photos, home, damage):
    before = encode(photos).vectors
    (shard,) = home.rglob("*.npy")
    shard.write_bytes(damage(shard.read_bytes()))
    np.testing.assert_array_equal(encode(photos).vectors, before)
    assert encode(photos).encoding.encoded == 0


def test_an_image_edited_after_opening_is_never_cached_under_its_old_digest(photos):
    path, opened = photos / "cat" / "cat00.png", open_data(photos)
    original = path.read_bytes()
    photo(77, 5).save(path)
    edited = embed(opened, "pixels")
    assert (len(edited.vectors), edited.dataset.items.identity) == (36, open_data(photos).items.identity)
    path.write_bytes(original)
    for found, image in ((edited, photo(77, 5)), (encode(photos), photo(0, 0))):
        np.testing.assert_allclose(found.vectors[0], np.asarray(image.resize((16, 16))).ravel() / 255, atol=1e-6)


def test_items_need_not_be_files():
    class InMemory:
        def read(self, id_, content, at_least, reading):
            return photo(0, int(id_))

    ids = np.array(["1", "2"], dtype=object)
    digests = np.array([content_digest(photo(0, int(id_)).tobytes()) for id_ in ids], dtype=object)
    vectors = embed(Dataset("arrays", Images(ids, digests, InMemory())), "pixels").vectors
    np.testing.assert_allclose(vectors[1], np.asarray(photo(0, 2).resize((16, 16))).ravel() / 255, atol=1e-6)


def test_interrupted_encoding_resumes(photos, monkeypatch, home):
    monkeypatch.setattr(encoding, "_SHARD_SECONDS", -1)
    monkeypatch.setattr(encoding.Encoding, "_batch", 8)

    def stop(stage, done, total):
        if done >= 16:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        encode(photos, progress=stop)
    next(home.rglob("*.npy")).with_name(".killed-while-writing.part").write_bytes(b"half")
    assert encode(photos).encoding.encoded == 20


@pytest.mark.long
def test_two_processes_share_the_cache(tmp_path):
    folder = write_photos(tmp_path / "many", each=200)
    runs = [
        subprocess.Popen(
            [*FEWSHOT, "encode", folder, "--encoder", "pixels", "--json", "--out", tmp_path / f"{n}.npz"],
            stdout=subprocess.PIPE,
        )
        for n in range(2)
    ]
    assert [json.loads(run.communicate()[0])["images"] for run in runs] == [600, 600]
    np.testing.assert_array_equal(
        open_data(tmp_path / "0.npz").items.vectors, open_data(tmp_path / "1.npz").items.vectors
    )
    assert encode(folder).encoding.encoded == 0


def test_a_full_disk_is_named_and_leaves_nothing_half_written(photos, home, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array_header_1_0", full)
    with pytest.raises(UserError, match="is full"):
        encode(photos)
    assert not [*home.rglob("*.npy"), *home.rglob("*.part")]


def test_running_out_of_memory_halves_the_batch(photos, monkeypatch):
    run, sizes = Encoder.read, []

    def small_memory(self, pixels, *rest):
        sizes.append(len(pixels))
        if len(pixels) > 10:
            raise torch.OutOfMemoryError
        return run(self, pixels, *rest)

    monkeypatch.setattr(Encoder, "read", small_memory)
    assert len(encode(photos).vectors) == 36
    assert sizes == [36, 18, 9, 9, 9, 9]


def test_maps_are_kept_in_half_precision_and_only_when_asked_for(photos, trained):
    embeddings = embed(open_data(photos), trained["encoder"])
    maps = embeddings.feature_maps(np.array([4, 2, 4]))
    assert (maps.dtype, maps.shape, embeddings.encoding.encoded) == (torch.float16, (3, 64, 3, 3), 38)
    np.testing.assert_allclose(maps.float().mean((2, 3)), embeddings.vectors[[4, 2, 4]], atol=0.02)


def test_clearing_the_cache_keeps_saved_work(photos, home, fewshot):
    encode(photos)
    (home / "work").mkdir()
    (home / "work" / "mine").write_text("kept")
    assert fewshot("cache")["parts"]["embeddings"] > 36 * 768 * 4
    assert fewshot("cache", "--clear")["bytes"] == 0
    assert (home / "work" / "mine").read_text() == "kept"


def test_a_comparison_with_tfh_encodes_each_image_once(photos, trained, home, monkeypatch):
    monkeypatch.setenv("FEWSHOT_PRECISION", "float32")
    (home / "work/checkpoints").mkdir(parents=True)
    shutil.copy(trained["tfh"], home / "work/checkpoints")
    settings = {"encoders": trained["encoder"], "methods": "protonet,tfh", "episodes": 20}
    assert [compare(open_data(photos, no_guess="seen"), **settings).about.encoded for _ in range(2)] == [36, 0]
    together = embed(open_data(photos), trained["encoder"]).vectors
    clear_cache(home / "cache")
    np.testing.assert_allclose(together, embed(open_data(photos), trained["encoder"]).vectors, atol=1e-6)
