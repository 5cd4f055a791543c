import numpy as np
import pytest
from PIL import ExifTags, Image

from fsl_core import compare, diagnose, load_model, open_data
from fsl_core.validation.confounds.find import find_confounds
from tests.helpers import blobs, photo, settings, vector_data

CLASSES = np.array(["dog", "elk", "fox", "hen"])
CODES = np.arange(4).repeat(20)
ROWS = np.arange(80)


def found(dataset, groups=None):
    groups = np.arange(len(dataset)) if groups is None else groups
    return find_confounds(dataset, "label", groups, settings(), 0)


def with_columns(**columns):
    return vector_data(np.zeros((80, 2)), label=CLASSES[CODES], **columns)


def by_class(*values):
    return np.array(values)[CODES]


@pytest.mark.parametrize(
    ("heading", "values", "overlaps", "may_restate"),
    [
        ("hospital", by_class("a", "b", "c", "d"), False, False),
        ("site_id", CODES, False, False),
        ("scanner", by_class("a", "a", "b", "b"), False, False),
        ("source", by_class("web", "", "", ""), False, False),
        ("batch", 2 * CODES + ROWS % 2, False, False),
        ("style", np.where(ROWS % 20 < 17, CODES, (CODES + ROWS % 20 - 16) % 4), True, False),
        ("look", by_class("matt", "shiny", "dull", "wet"), False, True),
    ],
)
def test_a_column_that_predicts_the_class_is_named(heading, values, overlaps, may_restate):
    (confound,) = found(with_columns(**{heading: values}))
    assert (confound.name, confound.overlaps, confound.may_restate) == (heading, overlaps, may_restate)
    assert confound.accuracy > confound.chance == 0.25


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("site", ROWS % 4),
        ("camera", ROWS),
        ("scientific_name", by_class("canis", "cervus", "vulpes", "gallus")),
        ("tsn", by_class("180", "181", "182", "183")),
        ("coat", by_class("fur", "fur", "fur", "feathers")),
        ("animal", ROWS // 5),
        ("second opinion", CLASSES[np.where(ROWS % 10, CODES, 0)]),
        ("part", by_class("train", "train", "val", "test")),
        ("site", by_class("dog park", "elk farm", "fox den", "hen house")),
    ],
)
def test_a_column_that_is_balanced_unique_or_the_class_again_is_not(heading, values):
    assert found(with_columns(**{heading: values})) == ()


def test_chance_is_counted_in_objects():
    generator, groups = np.random.default_rng(0), ROWS // 5
    alarms = [found(with_columns(site=generator.integers(3, size=16)[groups]), groups) for _ in range(100)]
    assert sum(map(bool, alarms)) <= 1
    assert found(with_columns(site=CODES), ROWS // 10) == ()


def saved(folder, name=lambda kind, number: f"{number}.jpg", size=lambda kind, number: (24, 24), camera=None):
    for kind, label in enumerate(CLASSES[:3]):
        for number in range(8):
            exif, path = Image.Exif(), folder / label / name(kind, number)
            if camera and kind:
                exif[ExifTags.Base.Model] = f"{camera}{kind}"
            path.parent.mkdir(parents=True, exist_ok=True)
            photo(number, kind, size(kind, number)).save(path, exif=exif)
    return open_data(folder)


@pytest.mark.parametrize(
    ("kinds", "options"),
    [
        (["camera"], {"camera": "EOS"}),
        (["size"], {"size": lambda kind, number: (24 + kind, 24)}),
        (["size"], {"size": lambda kind, number: (40 * 2**kind + number,) * 2}),
        (["format"], {"name": lambda kind, number: f"{number}.{'png' if kind else 'jpg'}"}),
        ([], {"size": lambda kind, number: (24 + 8 * kind + number,) * 2}),  # crops of ever larger objects
        ([], {}),
    ],
)
def test_the_files_are_read_and_then_cached(tmp_path, kinds, options):
    dataset = saved(tmp_path / "data", **options)
    confounds = found(dataset)
    assert [confound.kind for confound in confounds] == kinds
    for path in (tmp_path / "data").glob("*/*"):
        path.unlink()
    assert found(dataset) == confounds


def test_a_folder_above_the_classes_is_named_once(tmp_path):
    for kind, path in enumerate(["north/dog", "south/elk", "west/fox"]):
        (tmp_path / "data" / path).mkdir(parents=True)
        for number in range(8):
            photo(number, kind).save(tmp_path / "data" / path / f"{number}.png")
    (confound,) = found(open_data(tmp_path / "data"))
    assert (confound.kind, confound.associations[0].label, confound.associations[0].value) == ("folder", "dog", "north")


def test_every_command_says_so(tmp_path, fewshot):
    vectors, labels = blobs(each=20)
    np.savez(path := tmp_path / "data.npz", embeddings=vectors, label=CLASSES[labels], style=np.array([*"xyz"])[labels])
    answer = fewshot("assess", path, "--out", tmp_path / "assessed")
    lead, verdict, *_, step = (sentence["text"] for sentence in answer["sentences"])
    assert "'style' alone predicts the class with a balanced accuracy of 100%, where chance is 33%" in lead
    assert "holds only for" in verdict and "'dog' that is 'y'" in step
    assert [confound["name"] for confound in answer["confounds"]] == ["style"]
    assert fewshot("fit", path, "--out", tmp_path / "fitted")["confounds"] == answer["confounds"]
    assert all(load_model(tmp_path / name).describe().startswith(lead) for name in ("assessed", "fitted"))

    summary = diagnose(open_data(path)).value.summary
    assert summary.cause == "confound" and summary.text.startswith(lead) and "Nothing looks wrong" not in summary.text
    assert compare(open_data(path), methods="protonet", episodes=5).value.about.notices[0].text == lead
    assert fewshot("assess", path, "--site", "none")["confounds"] == []


@pytest.mark.parametrize("name", ["trash", "cub-sample", "dogs-sample", "dtd-sample", "fruits-stem", "pacs-sample"])
def test_published_sets_have_none(real, name):
    assert found(open_data(real / f"{name}.zip")) == ()


def test_who_labelled_another_task_is_no_confound():
    tags = np.where(CODES == 0, np.where(ROWS % 2, "x", "y"), "")
    assert found(with_columns(tag=tags, tag_source=by_class("person", "", "", ""))) == ()
