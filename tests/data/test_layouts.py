import hashlib
import os
import pickle
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torchvision

from fsl_core import UserError, open_data
from fsl_core.data.inference.benchmarks import CLIPS
from tests.helpers import photo, settings, write_images


@pytest.mark.parametrize(
    ("name", "images", "classes", "counts"),
    [
        ("cub-sample", 1115, {"label": 20, "split": 3}, {"back": {"back": 859, "no-back": 256}}),
        ("dogs-sample", 724, {"label": 4}, {"dogs": {"many": 32, "one": 692}}),
        ("miniimagenet-sample", 300, {"label": 15}, {"split": {"test": 100, "train": 100, "val": 100}}),
        ("omniglot", 32_460, {"label": 1623, "alphabet": 50}, {"split": {"test": 13_180, "train": 19_280}}),
    ],
)
def test_published_benchmarks_are_recognised(real, name, images, classes, counts):
    summary = open_data(real / f"{name}.zip").summary()
    assert (summary["images"], summary["warnings"]) == (images, [])
    assert {column: len(summary["labels"][column]) for column in classes} == classes
    assert {column: summary["labels"][column] for column in counts} == counts


def test_cubs_split_goes_by_class_number(tmp_path):
    folder = write_images(tmp_path / "cub" / "images", [f"c{n}/{n}.jpg" for n in range(1, 5)]).parent
    for name, line in {
        "images": "{0} c{0}/{0}.jpg",
        "classes": "{0} bird {0}",
        "image_class_labels": "{0} {0}",
    }.items():
        (folder / f"{name}.txt").write_text("\n".join(line.format(n) for n in range(1, 5)))
    assert list(open_data(folder).labels["split"]) == ["train", "val", "train", "test"]
    (folder / "classes.txt").write_text("1 bird")
    with pytest.raises(UserError, match="missing or damaged"):
        open_data(folder)


def test_the_stem_rule_picks_the_frames_of_fruits_stem(real, tmp_path):
    reference = open_data(real / "fruits-stem.zip", where=["fruit=Apple Red 2", "fruit=Kaki 1", "fruit=Pepper Green 1"])
    photo().save(tmp_path / "frame.jpg")
    for fruit in reference.counts("fruit"):
        for frame in range(CLIPS[fruit][0]):
            for prefix in ("", "r_", "r2_"):
                path = (
                    tmp_path
                    / "fruits"
                    / ("Training" if frame % 4 else "Test")
                    / fruit.removesuffix(" 1")
                    / f"{prefix}{frame}_100.jpg"
                )
                path.parent.mkdir(parents=True, exist_ok=True)
                os.link(tmp_path / "frame.jpg", path)
    dataset = open_data(tmp_path / "fruits")
    assert dataset.counts("stem") == {"no-stem": 162, "stem": 162}

    def sideways(data):
        return {
            (clip, id_.rpartition("/")[2]) for id_, clip in data.classes_of("clip").items() if "upright" not in clip
        }

    assert sideways(dataset) == sideways(reference)


PIXELS = np.random.default_rng(0).integers(0, 256, (3, 3072), np.uint8)


def write_cifar(folder, extra=None):
    """As Python 2 pickled it: protocol 2, with bytes as plain strings."""

    class Python2(pickle._Pickler):
        def save_bytes(self, value):
            self.write(pickle.BINSTRING + len(value).to_bytes(4, "little") + value)

        dispatch = pickle._Pickler.dispatch | {bytes: save_bytes}

    folder.mkdir(parents=True)
    batch = {b"data": PIXELS, b"fine_labels": [0, 1, 2], b"coarse_labels": [0, 1, 1], b"extra": extra}
    meta = {b"fine_label_names": [b"apple", b"otter", b"whale"], b"coarse_label_names": [b"fruit", b"aquatic"]}
    for name, content in {"train": batch, "test": batch, "meta": meta}.items():
        with (folder / name).open("wb") as file:
            Python2(file, 2).dump(content)
    return folder


@pytest.mark.parametrize("form", ["python", "binary"])
def test_cifar_100(tmp_path, form):
    if form == "python":
        write_cifar(tmp_path / "c")
    else:
        (tmp_path / "c").mkdir()
        records = np.c_[[0, 1, 1], [0, 1, 2], PIXELS].astype(np.uint8).tobytes()
        files = {
            "train.bin": records,
            "test.bin": records,
            "fine_label_names.txt": b"apple\notter\nwhale\n",
            "coarse_label_names.txt": b"fruit\naquatic\n",
        }
        for name, content in files.items():
            (tmp_path / "c" / name).write_bytes(content)
    dataset = open_data(tmp_path / "c")
    assert list(dataset.labels["split"]) == ["train", "val", "test"] * 2
    assert dataset.counts("superclass") == {"aquatic": 4, "fruit": 2}
    np.testing.assert_array_equal(np.asarray(dataset.images.image(1)).transpose(2, 0, 1).ravel(), PIXELS[1])


def test_cifars_split_is_cifar_fs(real):
    from fsl_core.data.inference.benchmarks import _CIFAR_SPLIT

    dataset = open_data(real / "cifar-fs.zip")
    assert [_CIFAR_SPLIT.get(name, "train") for name in dataset.labels["label"]] == list(dataset.labels["split"])


def test_pickled_code_is_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(UserError, match="never loaded"):
        open_data(write_cifar(tmp_path / "c", Payload()))
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def mirror(tmp_path):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_omniglot_downloads_by_name_from_local_files(tmp_path, monkeypatch, mirror):
    sums = {}
    for side in ("images_background", "images_evaluation"):
        write_images(tmp_path / side, [f"{side[7:]}/character01/1.png"])
        shutil.make_archive(tmp_path / side, "zip", tmp_path, side)
        sums[side] = hashlib.md5((tmp_path / f"{side}.zip").read_bytes()).hexdigest()
    monkeypatch.setattr(torchvision.datasets.Omniglot, "download_url_prefix", mirror)
    monkeypatch.setattr(torchvision.datasets.Omniglot, "zips_md5", sums)
    assert open_data("omniglot").counts("split") == {"test": 1, "train": 1}


def test_a_failed_download_says_so(monkeypatch, mirror):
    monkeypatch.setattr(torchvision.datasets.CIFAR100, "url", f"{mirror}/gone.tar.gz")
    with pytest.raises(UserError, match="cifar100 could not be downloaded"):
        open_data("cifar100")


def test_the_other_named_sets_open_from_where_torchvision_puts_them(monkeypatch):
    root = settings().cache_dir / "downloads"
    dtd = write_images(root / "dtd/dtd/dtd/images", ["banded/1.jpg", "woven/2.jpg"]).parent
    (dtd / "labels").mkdir()
    (dtd / "labels/train1.txt").write_text("banded/1.jpg\n")
    assert open_data("dtd").counts("label") == {"banded": 1, "woven": 1}
    aircraft = write_images(root / "aircraft/fgvc-aircraft-2013b/data/images", ["001.jpg"]).parent
    for name, text in {
        "variants": "DC 8",
        "images_variant_trainval": "001 DC 8",
        "images_variant_train": "001 DC 8",
    }.items():
        (aircraft / f"{name}.txt").write_text(text)
    assert open_data("aircraft").classes_of("label") == {"images/001.jpg": "DC 8"}
    cifar = write_cifar(root / "cifar100" / torchvision.datasets.CIFAR100.base_folder)
    sums = {path.name: hashlib.md5(path.read_bytes()).hexdigest() for path in cifar.iterdir()}
    monkeypatch.setattr(torchvision.datasets.CIFAR100, "train_list", [["train", sums["train"]]])
    monkeypatch.setattr(torchvision.datasets.CIFAR100, "test_list", [["test", sums["test"]]])
    monkeypatch.setitem(torchvision.datasets.CIFAR100.meta, "md5", sums["meta"])
    assert len(open_data("cifar100")) == 6
