"""The way in, the words, and the traps."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import fsl_core
from fsl_app.shell import PAGES
from fsl_core import load_model, open_data
from fsl_core.classifier.fitting import fit_model
from fsl_core.workspace.library import add_checkpoint, models_dir, saved_models
from tests.helpers import settings, write_photos


def as_rendered(markdown):
    """The text that a CommonMark parser finds, which must hold no markup."""
    (text,) = MarkdownIt().parseInline(markdown)[0].children
    assert text.type == "text"
    return text.content.replace("\u2060", "")


def test_the_first_screen_leads_to_a_verdict_and_a_mistyped_path_gets_a_sentence(open_tab, photos):
    user = open_tab().run()
    assert "Open your images" in user.text() and "Follow the demo" in user.text()
    user.set("text_input", "Folder or file", "~photos").press("Open")
    assert "There is no folder or file" in user.text("error")
    user.set("selectbox", "Browse", str(Path.home().parent))
    assert user.widget("text_input", "Folder or file").value == str(Path.home().parent)
    user.set("text_input", "Folder or file", str(photos)).press("Open")
    assert "photos: 36 images" in user.text() and "Expect 100% accuracy on new images" in user.text("header")


def test_data_from_the_command_opens_on_its_verdict(open_tab, photos):
    assert "Expect 100% accuracy" in open_tab(photos).run().text("header")


def test_every_page_has_one_word_for_the_labelling_no_flags_and_a_next_step(open_tab, photos):
    user = open_tab(photos)
    for name, page in PAGES.items():
        user.visit(name)
        assert not {"Task", "Classes", "Colour by", "Objects"} & {box.label for box in user.app.selectbox}
        assert not re.search(r"--[a-z]|`|\b1 images", user.text()), name
        assert bool(page.next_page) == any(button.key == "next-step" for button in user.app.button)


@pytest.mark.parametrize("name", ["shots --table 2", "a `b` c", "__x__ [y](z) $1$ &amp;"])
def test_a_path_and_a_class_name_are_shown_as_typed(open_tab, tmp_path, name):
    user = open_tab().run().set("text_input", "Folder or file", str(tmp_path / name)).press("Open")
    assert name in as_rendered(user.app.error[0].value)
    data = write_photos(tmp_path / "data", classes=["other", name])
    user = open_tab(data, from_name=["digit=(\\d)\\."]).visit("Data")
    assert name in as_rendered(user.app.table[0].value.iloc[0, -1])
    assert name in [section["title"] for section in user.parts["preview"]["sections"]]


def test_diagnose_asks_plain_questions_and_compare_concludes(open_tab, photos):
    user = open_tab(photos).visit("Diagnose")
    assert "Do some labels look wrong?**  \nNo." in user.text() and "supported" not in user.text()
    assert "No clear winner" in user.visit("Compare").text("header")


def test_accepted_predictions_are_in_no_figure_until_they_are_confirmed(open_tab, photos):
    for path in sorted(photos.rglob("*.png"))[::2]:
        path.rename(photos / path.name)
    user = open_tab(photos).visit("Overview")
    assert "a model guessed" not in user.text()
    user.tab.work.label.view = "Predictions"
    user.visit("Label").press("Accept this page")
    for page in ("Overview", "Compare"):
        assert "18 labels that a model guessed" in user.visit(page).text("warning")
    assert "18 are guesses of a model" in user.text()  # the worker's own note
    user.press("If a person has checked them all, count them as labels")
    assert "Counted in the figures, unconfirmed: 18 labels" in user.visit("Overview").text("warning")
    assert user.press("Leave the guesses out").text("warning").count("guess") == 1
    user.press("Review the guesses").press("Confirm all 18")
    assert "No label here is a model's guess" in user.text()
    assert "A model guessed 18" in user.press("Undo").text()


def test_a_folder_with_boxes_offers_them(open_tab, photos):
    for path in list(photos.rglob("*.png")):
        box = "<bndbox><xmin>2</xmin><ymin>2</ymin><xmax>20</xmax><ymax>20</ymax></bndbox>"
        size, thing = "<size><width>24</width><height>24</height></size>", f"<name>{path.parent.name}</name>{box}"
        text = f"<annotation><filename>{path.name}</filename>{size}<object>{thing}</object></annotation>"
        path.with_suffix(".xml").write_text(text)
    assert (
        "36 regions in 3 classes" in open_tab(photos).visit("Overview").press("Make each annotated box an item").text()
    )


def test_train_recommends_warns_and_waits_for_a_teacher(open_tab, trained, monkeypatch):
    monkeypatch.setattr("fsl_core.workspace.jobs.launch_worker", lambda *_: None)
    user = open_tab(trained["data"]).visit("Train")
    assert user.widget("selectbox", "Architecture").value == "resnet18" and user.widget("toggle", "Pretrained").value
    assert "unlikely to beat" in user.text("warning") and "will see classes that you test on" in user.text("warning")
    assert "From scratch" in user.set("selectbox", "Architecture", "conv4").text("warning")
    user.set("selectbox", "Trained through", "distillation")
    assert user.widget("button", "Start").disabled and "needs a teacher" in user.text()


def test_a_classifier_follows_its_renamed_checkpoint_and_is_deleted_only_when_confirmed(open_tab, trained):
    data, checkpoint = open_data(trained["data"]), add_checkpoint(Path(trained["encoder"]), "", None, settings())
    model = fit_model(fsl_core.embed(data, checkpoint), data.classes_of("label"), "protonet", "label")[0]
    model.save(models_dir(settings()) / "first.safetensors")
    user = open_tab(trained["data"], encoder=str(checkpoint)).visit("Classify")
    user.tab.work.train.view = "Checkpoints"
    user.visit("Train").set("text_input", "New name", "my net").press("Rename")
    assert user.tab.encoder == str(checkpoint.with_stem("my_net")) and not checkpoint.exists()
    assert "will stop working: first" in user.press("Delete…").text("warning")
    user.press("Keep it").visit("Classify").set("text_input", "New name", "second").press("Rename")
    expected = model.predict(data, encoder=user.tab.encoder)
    assert load_model(saved_models(settings())["second"]).predict(data).equals(expected)
    user.press("Delete…")
    assert list(saved_models(settings())) == ["second"]
    user.press("Delete for good")
    assert not saved_models(settings())


def test_a_comparison_is_renamed_and_stays_deleted(open_tab, photos):
    user = open_tab(photos).visit("Compare").set("text_input", "New name", "baseline").press("Rename")
    assert "Delete baseline?" in user.press("Delete…").text("warning")
    user.press("Delete for good").run()
    assert "no results yet" in user.text() and not list((settings().work_dir / "jobs").glob("compare-*"))


@pytest.mark.long
def test_the_demo_tells_its_story_from_computed_figures(open_tab):
    user = open_tab().run().press("Start the demo")
    assert {open_data("demo").classes_of("stem")[tile["id"]] for tile in user.tiles("demo-task")[:3]} == {"stem"}
    assert len(user.press("Next: The map").parts["demo-map"]["panes"]) == 2
    assert "ProtoNet is right on" in user.press("Next: ProtoNet").text("header") and user.tiles("demo-mistakes")
    assert "Subspaces" in user.press("Next: Why").text()
    assert "points above ProtoNet" in user.press("Next: What does better").text()
    assert user.files["demo-accuracy.pdf"]().startswith(b"%PDF")
