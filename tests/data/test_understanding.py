import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageOps

from fsl_core import UserError, open_data
from fsl_core.workspace.uploads import keep_data
from tests.helpers import photo, settings, write_images


def labels(dataset):
    return dataset.summary()["labels"]


def write_masks(folder, names, value=255):
    for n, name in enumerate(names):
        mask = Image.new("L", (24, 24))
        ImageDraw.Draw(mask).ellipse((n % 8, 4, 12 + n % 8, 16), fill=value)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        mask.save(folder / name)


@pytest.mark.parametrize(
    ("image", "mask", "value"),
    [
        ("{c}/{n}.jpg", "{c}/{n}.png", 255),
        ("{c}/{n}.tif", "{c}/{n}.png", 1),
        ("{c}/{c} ({n}).png", "{c}/{c} ({n})_mask.png", 255),
        ("{c}/{n}.jpg", "{c}/{n}_segmentation.jpg", 255),
        ("{c}/img_{n}.png", "{c}/mask_{n}.png", 255),
        ("test/{c}/{n}.png", "ground_truth/{c}/{n}_mask.png", 255),
        ("{c}/images/{n}.png", "{c}/masks/{n}.png", 2),
        ("{c}/{c}{n}.jpg", "mask/{c}{n}.png", 255),
        ("JPEGImages/{c}/{n}.jpg", "SegmentationClass/{c}/{n}.png", 3),
        ("{c}/{n}.png", "{c}_GT/{n}.png", 255),
    ],
)
def test_masks_are_set_aside_and_stay_attached(tmp_path, image, mask, value):
    pairs = {image.format(c=c, n=n): (mask.format(c=c, n=n),) for c in ("crack", "stain") for n in range(8)}
    folder = write_images(tmp_path / "data", pairs)
    write_masks(folder, [mask for (mask,) in pairs.values()], value)
    dataset = open_data(folder)
    assert (dataset.masks, dataset.counts("label")) == (pairs, {"crack": 8, "stain": 8})
    assert dataset.summary()["account"][0] == "16 images in 2 classes from folder names; 16 masks set aside."
    assert len(open_data(folder, no_guess="masks")) == 32


@pytest.mark.parametrize(
    "names",
    [
        ["mask/1.png", "mask/2.png", "no_mask/1.png", "no_mask/2.png", "face/1.png", "face/2.png"],
        ["masks/1.png", "gloves/1.png"],
        ["a/cat.jpg", "a/cat.png"],
        ["a/ann.png", "a/ann_mask.png"],
    ],
)
def test_photos_that_are_named_like_masks_stay(tmp_path, names):
    assert list(open_data(write_images(tmp_path / "data", names)).ids) == sorted(names)


def test_drawings_are_not_masks(tmp_path):
    write_masks(tmp_path / "classes", [f"{name}/{n}.png" for name in ("mask", "hat") for n in range(3)])
    write_masks(tmp_path / "twice", ["a.png"])
    Image.open(tmp_path / "twice/a.png").save(tmp_path / "twice/a.jpg")
    photo().save(tmp_path / "twice/b.jpg")
    photo().save(tmp_path / "twice/b.png")
    assert (len(open_data(tmp_path / "classes")), len(open_data(tmp_path / "twice"))) == (6, 4)


def test_masks_of_dim_12_bit_photos_are_masks(tmp_path):
    generator = np.random.default_rng(0)
    (tmp_path / "d/images").mkdir(parents=True)
    for n in range(4):
        Image.fromarray(generator.integers(100, 900, (24, 24), np.uint16)).save(tmp_path / f"d/images/{n}.tif")
    write_masks(tmp_path / "d", [f"labels/{n}.png" for n in range(4)])
    assert open_data(tmp_path / "d").masks == {f"images/{n}.tif": (f"labels/{n}.png",) for n in range(4)}


def test_a_class_of_drawings_is_kept_or_asked_about(tmp_path):
    write_masks(tmp_path / "signs", [f"{name}/{n}.png" for name in ("gt", "lt") for n in range(3)])
    write_masks(tmp_path / "sketches", [f"{name}/{name}{n}x.png" for name in ("masks", "hats") for n in "abc"])
    assert (len(open_data(tmp_path / "signs")), len(open_data(tmp_path / "sketches"))) == (6, 6)
    write_masks(write_images(tmp_path / "post", ["parcel/0.png"]), ["shipping_label/0.png"])
    assert "--no-guess masks" in open_data(tmp_path / "post").summary()["warnings"][0]


@pytest.mark.parametrize(
    ("image", "masks"),
    [
        ("images/{n}.jpg", ["masks/{n}.png"]),
        ("p{n}/images/photo.png", ["p{n}/masks/a.png", "p{n}/masks/b.png"]),
        ("{n}_sat.jpg", ["{n}_mask.png"]),
        ("train/tp_0{n}.png", ["train_labels/tp_0{n}_L.png"]),
        ("left/a_0{n}_leftImg8bit.png", [f"gtFine/a_0{{n}}_gtFine_{kind}.png" for kind in ("color", "labelIds")]),
    ],
)
def test_masks_in_colour_are_masks_beside_true_photos(tmp_path, image, masks):
    pairs = {image.format(n=n): tuple(mask.format(n=n) for mask in masks) for n in range(8)}
    folder = write_images(tmp_path / "d", pairs)
    write_masks(folder, names := [name for own in pairs.values() for name in own])
    for name in names:
        ImageOps.colorize(Image.open(folder / name), "purple", "yellow").save(folder / name)
    assert open_data(folder).masks == pairs


@pytest.mark.parametrize(
    ("name", "text", "task"),
    [
        ("ham_metadata.csv", "lesion_id,image_id,dx\nl1,a,x\nl1,b,y\nl2,c,x\nl3,d,y\n", "dx"),
        ("train.csv", "Image,Id\na.png,x\nb.png,y\nc.png,x\nd.png,y\n", "Id"),
        ("labels.csv", "TRAIN,a.png,x\nTRAIN,b.png,y\nTEST,c.png,x\nTEST,d.png,y\n", "column 3"),
        ("labels.csv", "photo,x,y\na.png,x,\nb.png,,x\nc.png,X,\nd.png,,x\n", "class"),
        ("labels.json", '{"x": ["a.png", "c.png"], "y": ["b.png", "d.png"]}', "label"),
    ],
)
def test_the_parts_of_a_download_give_way_to_its_label_file(tmp_path, name, text, task):
    folder = write_images(tmp_path / "d", [f"images_part_{n // 2}/{stem}.png" for n, stem in enumerate("abcd")])
    (folder / name).write_text(text)
    dataset = open_data(folder)
    assert (dataset.column(None), list(dataset.labels[task])) == (task, list("xyxy"))


def test_a_folder_that_was_unpacked_twice_is_pointed_out(photos):
    shutil.copytree(photos / "cat", photos / "again/cat")
    assert "Identical images lie in different classes (12)" in open_data(photos).summary()["warnings"][0]


def test_masks_can_be_named_and_leave_with_their_photo(tmp_path):
    folder = write_images(tmp_path / "data", ["a.png", "a-outline.png", "b.png", "b-outline.png"])
    dataset = open_data(folder, masks="*-outline.png", exclude="b.png")
    assert (list(dataset.ids), dataset.masks) == (["a.png"], {"a.png": ("a-outline.png",)})
    with pytest.raises(UserError, match="fits no image"):
        open_data(folder, masks="*.gif")


def test_magnetic_tiles(real):
    dataset = open_data(real / "magnetic-tiles.zip", table=real / "magnetic-tiles.csv")
    assert (len(dataset), len(dataset.masks), dataset.warnings) == (622, 622, ())
    assert (
        sorted(dataset.counts("label").values())
        == sorted(dataset.counts("kind").values())
        == [32, 57, 85, 103, 115, 230]
    )


@pytest.mark.parametrize(
    ("folders", "splits", "classes"),
    [
        ("seg_train/seg_train/a seg_test/seg_test/b seg_pred/seg_pred", "train test unlabelled", "a b -"),
        ("training_set/a TestSet/a dev/b", "train test val", "a a b"),
        ("train2017/a val2017/b", "train val", "a b"),
        ("train test1", "train test", "- -"),
        ("cats_train cats_test dogs_train dogs_test", "train test train test", "cats cats dogs dogs"),
        ("train/a train/b val/a val/b extra/a", "train train val val extra", "a b a b a"),
        ("train/train train/car test/train", "train train test", "train car train"),
        ("freight_train bullet_train", "", "freight_train bullet_train"),
        ("train_station test_tube", "", "train_station test_tube"),
        ("train test_tube", "", "train test_tube"),
        ("test1 test2", "", "test1 test2"),
    ],
)
def test_split_folders(tmp_path, folders, splits, classes):
    ids = [f"{folder}/1.png" for folder in folders.split()]
    dataset = open_data(write_images(tmp_path / "data", ids))
    found = {column: [values[row] or "-" for row in dataset.rows(ids)] for column, values in dataset.labels.items()}
    assert (found.get("split", []), found.get("label", ["-"] * len(ids))) == (splits.split(), classes.split())


def test_split_folders_are_no_levels(tmp_path):
    ids = [f"{split}_set/pets/{name}/1.png" for split in ("train", "test") for name in ("cat", "dog")]
    dataset = open_data(write_images(tmp_path / "d", [*ids, "train_set/wild/eel/1.png"]))
    assert dataset.counts("level1") == {"pets": 4, "wild": 1}
    assert open_data(tmp_path / "d", no_guess="splits").counts("level1") == {"test_set": 2, "train_set": 3}


@pytest.mark.parametrize(
    ("pattern", "left_out"),
    [
        ("thumbs", "a/Thumbs/2.png"),
        ("*_old.*", "b/3_old.png"),
        ("a/*.png", "a/1.png a/Thumbs/2.png"),
        ("*thumb*.png", "a/Thumbs/2.png"),
        ("a/**/1.png", "a/1.png"),
        ("#4.png", "b/#4.png"),
    ],
)
def test_globs(tmp_path, pattern, left_out):
    ids = ["a/1.png", "a/Thumbs/2.png", "b/3_old.png", "b/#4.png"]
    assert set(ids) - set(open_data(write_images(tmp_path / "d", ids), exclude=pattern).ids) == set(left_out.split())


def test_a_remedy_with_values_undoes_its_notice(tmp_path):
    folder = write_images(tmp_path / "d", [f"{split}/{n}.jpg" for split in ("train", "test") for n in range(2)])
    write_masks(folder, ["train/0_mask.png", "test/0_mask.png"])
    (folder / "mine.csv").write_text("file,grade\ntrain/0.jpg,1.0\ntrain/1.jpg,2.0\ntest/0.jpg,1.0\n")
    offered = [
        (notice.code, remedy.options)
        for notice in open_data(folder).notices
        for remedy in notice.remedies
        if None not in remedy.options.values()
    ]
    assert [code for code, _ in offered] == ["split-folders", "masks", "unread-table"]
    for code, options in offered:
        assert code not in [notice.code for notice in open_data(folder, **options).notices]


def test_classes_guessed_from_names_make_way_for_a_persons_other_classes(tmp_path):
    dataset = open_data(write_images(tmp_path / "d", [f"line{c}_{n}.png" for c in "AB" for n in range(4)]))
    edited = dataset.edited({"label": {"lineA_0.png": "ok", "lineB_0.png": "defect"}})
    assert labels(edited) == {"label": {"defect": 1, "ok": 1}, "label_from_names": {"lineA": 4, "lineB": 4}}
    assert labels(dataset.edited({"label": {"lineA_0.png": "lineB"}})) == {"label": {"lineA": 3, "lineB": 5}}


def test_an_edit_spelt_as_its_table_is_of_the_same_class(tmp_path):
    folder = write_images(tmp_path / "d", ["a.png", "b.png", "c.png"])
    (folder / "metadata.csv").write_text("file_name,label\na.png,1.0\nb.png,1.0\nc.png,2.0\n")
    assert open_data(folder).edited({"label": {"a.png": "2.0"}}).counts("label") == {"1": 1, "2": 2}


@pytest.mark.parametrize("ids", [{}, {"id": ["a.png", "b.png"]}])
def test_vectors_take_the_sheet_that_was_asked_for(tmp_path, ids):
    np.savez(tmp_path / "v.npz", embeddings=np.eye(2), **ids)
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for sheet in ("draft", "final"):
            pd.DataFrame({"file": ["a.png", "b.png"], "label": sheet}).to_excel(book, sheet_name=sheet, index=False)
    assert open_data(tmp_path / "v.npz", table=tmp_path / "t.xlsx", sheet="final").counts("label") == {"final": 2}


def test_a_record_does_not_hide_a_class_called_figures(tmp_path):
    folder = write_images(tmp_path / "d", [f"{name}/1.png" for name in ("figures", "tables", "text")])
    (folder / "record.json").write_text('{"format": "fewshot-record", "version": 1}')
    assert len(open_data(folder)) == 3


def test_splits_can_be_classes(tmp_path):
    folder = write_images(tmp_path / "data", ["train/1.png", "test/1.png"])
    assert labels(open_data(folder, no_guess="splits")) == {"label": {"test": 1, "train": 1}}


@pytest.mark.parametrize("pattern", ["{c}.{n}.jpg", "images/{c}_{n}.jpg", "{c} ({n}).jpg", "{n}-{c}.jpg"])
def test_classes_in_file_names(tmp_path, pattern):
    folder = write_images(
        tmp_path / "data", [pattern.format(c=c, n=n) for c in ("pug", "great_dane") for n in range(3)]
    )
    assert labels(open_data(folder)) == {"label": {"great_dane": 3, "pug": 3}}
    assert "pug" not in str(labels(open_data(folder, no_guess="names")))


def test_a_cameras_prefix_is_no_class(tmp_path):
    assert (
        labels(open_data(write_images(tmp_path / "d", [f"{c}_{n}.jpg" for c in ("IMG", "DSC") for n in range(3)])))
        == {}
    )


@pytest.mark.parametrize("stored", [False, True])
def test_from_name_and_exclude(tmp_path, stored):
    ids = ["a/p1_x.png", "a/p2_x.png", "b/p1_y.png", "b/odd.png", "b/old/p3_x.png", "b/p4 [copy].png"]
    np.savez(tmp_path / "v.npz", embeddings=np.eye(6), id=ids)
    data = tmp_path / "v.npz" if stored else write_images(tmp_path / "data", ids)
    dataset = open_data(data, from_name={"patient": r"^(p\d)_"}, exclude=["OLD/", "p4 [copy].png", "*.gif"])
    assert (len(dataset), dataset.counts("patient")) == (4, {"p1": 2, "p2": 1})
    assert dataset.title.endswith("(without OLD/, without p4 [copy].png, without *.gif)")
    assert "*.gif fits no file" in dataset.summary()["warnings"][0]
    for rule, message in {"x": "not COLUMN=REGEX", "x=(": "no regular expression", "x=(q)": "fits no image"}.items():
        with pytest.raises(UserError, match=message):
            open_data(data, from_name=rule)


def test_rows_of_excluded_files_are_not_missed(tmp_path):
    folder = write_images(tmp_path / "data", ["a.png", "b.png", "c.png"])
    (folder / "metadata.csv").write_text("file,x\na.png,1\nb.png,2\n")
    assert open_data(folder, exclude=["b.*", "c.*"]).warnings == ()


def test_the_account_counts_what_could_be_read(photos):
    (photos / "cat" / "cat00.png").write_bytes(b"")
    assert open_data(photos).summary()["account"] == ["35 images in 3 classes from folder names; 1 skipped."]


@pytest.mark.parametrize("place", ["", "results/"])
def test_a_report_in_the_data_is_no_class(photos, tmp_path, place):
    write_images(photos, [f"{place}figures/accuracy.png", "cat/figures/1.png", f"{place}mine/1.png"])
    (photos / place / "figures/accuracy.pdf").touch()
    (photos / place / "record.json").write_text('{"format": "fewshot-record", "version": 1}')
    (photos / "cat" / "record.json").write_text('{"format": "another"}')
    for data in (photos, shutil.make_archive(tmp_path / "z", "zip", photos)):
        assert open_data(data).counts("label") == {"cat": 12, "dog": 12, "eel": 12, "figures": 1, "mine": 1}


@pytest.mark.parametrize("zipped", [False, True])
def test_an_upload_uses_the_table_that_names_its_images(photos, tmp_path, zipped):
    files = [(str(path.relative_to(photos)), path.read_bytes()) for path in photos.rglob("*.png")]
    if zipped:
        shutil.make_archive(tmp_path / "z", "zip", photos)
        files = [("z.zip", (tmp_path / "z.zip").read_bytes())]
    files.append(("costs.csv", b"item,price\nlamp,3\n"))
    upload = keep_data(files, settings())
    assert (len(open_data(upload.data)), upload.table, upload.unused) == (36, None, ("costs.csv",))
    upload = keep_data([*files, ("mine.csv", b"file,x\ncat00.png,a\n")], settings())
    assert open_data(upload.data, table=upload.table).counts("x") == {"a": 1}
    files.append(("second.zip", b""))
    if zipped:
        with pytest.raises(UserError, match="not one data set"):
            keep_data(files, settings())
    else:
        assert "not opened: second.zip" in open_data(keep_data(files, settings()).data).summary()["warnings"][0]
