"""The Classify page, from a saved classifier to sorted folders."""

import io
import shutil
import zipfile

import pytest

from fsl_core import embed, load_model, open_data
from fsl_core.classifier.fitting import fit_model
from fsl_core.classifier.onnx.export import Exported
from fsl_core.workspace.jobs import jobs
from fsl_core.workspace.library import add_model, saved_models
from fsl_core.workspace.worker import Worker
from tests.helpers import photo, settings

QUEUE = "review-queue"


@pytest.fixture
def model(photos):
    data = open_data(photos)
    return add_model(fit_model(embed(data, "pixels"), data.classes_of("label"), "auto", "label")[0], "pets", settings())


def write_batch(folder, kinds, **look):
    folder.mkdir()
    for number, kind in enumerate(kinds):
        photo(100 + number, kind, **look).save(folder / f"{number:02d}.png")
    return folder


@pytest.fixture
def batch(tmp_path):
    """Images of the three classes, and then six of another."""
    return write_batch(tmp_path / "batch", [0, 1, 2] * 20 + [3] * 6)


def predicted(user, folder):
    return user.visit("Classify").set("text_input", "Images to classify", str(folder)).press("Predict")


def answer(user, name):
    first = user.tiles(QUEUE)[0]
    user.send(QUEUE, action="key", name=name or first["caption"], rows=[first["row"]])
    return first["id"]


def figure(user, name):
    return user.widget("metric", name).value


def test_it_needs_no_open_data_and_no_training_folder(open_tab, photos, model, batch, home):
    opened = open_tab(photos).run()
    shutil.rmtree(photos)
    for user in (opened, open_tab()):
        assert user.visit("Classify").text("error") == ""
        assert len(predicted(user, batch).table("predictions.csv")) == 66
    assert not (home / "cache/demo").exists()


def test_a_model_and_images_are_uploaded_or_browsed_to(open_tab, model, batch, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    file = model.rename(tmp_path / "from a friend.safetensors")
    user = open_tab().visit("Classify")
    user.widget("file_uploader", "A classifier's .safetensors file").upload("bad.safetensors", b"no model")
    assert "bad.safetensors" in user.run().text("error") and not saved_models(settings())
    user.widget("file_uploader", "A classifier's .safetensors file").upload("sent.safetensors", file.read_bytes())
    assert user.run().widget("selectbox", "Classifier").value == "sent"
    for ending, path in (("model", file), ("batch", batch)):
        next(box for box in user.app.selectbox if f"browse-{ending}" in box.key).set_value(str(path))
        user.run()
    assert user.widget("selectbox", "Classifier").value == "from a friend"
    assert figure(user.press("Predict"), "Images") == "66"
    user.widget("file_uploader", "Images or an archive").upload("one.png", (batch / "01.png").read_bytes())
    assert list(user.run().press("Classify the upload").table("predictions.csv")["prediction"]) == ["dog"]


@pytest.mark.parametrize("late", [False, True])
def test_a_photo_that_is_added_during_a_run_ends_nothing(open_tab, model, batch, monkeypatch, late):
    def add_a_photo(function):
        def wrapper(*arguments, **options):
            photo(999, 1).save(batch / "extra.png")
            return function(*arguments, **options)

        return wrapper

    owner, name = (type(load_model(model)), "predict_in_chunks") if late else (Worker, "run")
    monkeypatch.setattr(owner, name, add_a_photo(getattr(owner, name)))
    user = predicted(open_tab(), batch).run()
    assert ("extra.png" in user.text("warning"), figure(user, "Images")) == (late, "66" if late else "67")
    if late:
        assert figure(user.press("Classify them too"), "Images") == "67"
    (batch / "00.png").unlink()
    photo(998, 0).save(batch / "01.png")
    assert "01.png" in user.run().text("warning")
    assert not {"00.png", "01.png"} & set(user.table("predictions.csv")["id"])


def test_a_failure_is_shown_even_if_the_folder_has_changed(open_tab, model, batch, monkeypatch):
    monkeypatch.setattr(Worker, "_work", lambda *_: photo(999).save(batch / "extra.png") or 1 / 0)
    assert "division by zero" in predicted(open_tab(), batch).run().text("error")


def test_renaming_keeps_the_predictions_and_the_name(open_tab, model, batch):
    user = predicted(open_tab(), batch).set("text_input", "New name", "Pets v1.2 (März)").press("Rename")
    assert (list(saved_models(settings())), figure(user, "Images")) == (["Pets v1.2 (März)"], "66")
    assert len(jobs("predict", settings())) == 1
    assert "cannot be" in user.set("text_input", "New name", "../a/b").press("Rename").text("error")


def test_corrections_outlast_the_tab_and_reach_the_table_and_the_folders(open_tab, model, batch, tmp_path):
    user = predicted(open_tab(), batch)
    first, second = answer(user, "fox"), answer(user, "CAT")
    undone = answer(user, "dog")
    assert user.send(QUEUE, action="undo").tiles(QUEUE)[0]["id"] == undone
    other = open_tab().visit("Classify")
    assert (other.tiles(QUEUE)[0]["id"], other.parts[QUEUE]["can_undo"]) == (undone, False)
    assert other.parts[QUEUE]["keys"] == ["cat", "dog", "eel", "fox"]
    answer(other, "eel")
    rows = user.table("predictions.csv").set_index("id")
    checked = rows[rows["prediction_source"] == "person"]
    assert checked["prediction"].to_dict() == {first: "fox", second: "cat", undone: "eel"}
    assert set(checked["decision"]) == {"accept"}
    assert "Copied 66 images" in user.press("Sort into folders").text("success")
    assert (tmp_path / "batch-sorted/fox" / first).read_bytes() == (batch / first).read_bytes()
    copies = open_data(tmp_path / "batch-sorted")
    assert {f"fox/{first}", f"eel/{undone}"} <= set(copies.ids[~copies.guessed("label")]) < set(copies.ids)
    later = answer(user, "fox")
    assert "lack your latest labels" in user.text("info")
    archive = zipfile.ZipFile(io.BytesIO(user.press("Sort into a zip").files["batch-sorted.zip"]()))
    assert f"fox/{later}" in archive.namelist()


def test_the_audit_gives_its_figure_when_the_sample_is_checked(open_tab, model, tmp_path):
    user = predicted(open_tab(), write_batch(tmp_path / "few", [0, 1, 2] * 2))
    user.set("segmented_control", "View", "Audit")
    size = len(user.tiles(QUEUE))
    for name in ["fox"] + [None] * (size - 1):
        assert "by your audit" not in user.text()
        answer(user, name)
    assert f"**{1 - 1 / size:.0%} right**" in user.text()


def test_strangers_become_a_class_in_one_refit_without_the_training_folder(open_tab, photos, model, batch):
    shutil.rmtree(photos)
    user = predicted(open_tab(), batch).set("segmented_control", "View", "Strangers").click("strangers-0", "65.png")
    user.set("text_input", "What are these 6? Click any image that does not belong.", "fox").press("Name these 5")
    rows = user.press("Fit again with 5 labels").table("predictions.csv").set_index("id")
    assert user.widget("selectbox", "Classifier").value == "pets (refit)"
    assert list(rows.loc["65.png", ["prediction", "prediction_source"]]) == ["fox", "model"]
    assert user.press("Compare").tab.page == "Classify"
    user.set("text_input", "Other labelled images", str(batch)).press("Compare")
    assert user.tab.work.evaluate.data == str(batch)
    assert (user.tab.page, user.tab.work.evaluate.against) == ("Evaluate", "pets")


def test_a_new_source_leads_with_its_images_beside_the_training_images(open_tab, photos, model, tmp_path):
    user = predicted(open_tab(photos).visit("Data"), write_batch(tmp_path / "other", [0, 1, 2] * 10, noise=90))
    assert "new source" in user.text("markdown") and figure(user, "Accepted") == "0"
    nearest = user.table("predictions.csv").set_index("id")["nearest_support"]
    assert [tile["id"] for tile in user.tiles("nearest")] == [nearest[tile["id"]] for tile in user.tiles("unlike")]
    shutil.rmtree(photos)
    assert user.run().tiles("unlike")[0]["caption"].startswith("nearest: ") and user.text("error") == ""


def test_the_onnx_file_comes_with_its_program(open_tab, photos, model, monkeypatch):
    def export(spec, *_):
        return Exported(f"{spec.precision} {spec.unknown}".encode(), (), 0, 0.0, ())

    monkeypatch.setattr("fsl_core.reports.kinds.export.run_export", export)  # which tests/deployment runs
    user = open_tab(photos).visit("Classify").set("toggle", "Allow unknown", True).press("Export to ONNX")
    assert user.files["pets.onnx"]() == b"0.95 True"
    assert 'with_name("pets.onnx")' in user.files["classify_pets.py"]()
