"""A notice is drawn by its severity, and its remedies are buttons that act on the data that it is about."""

import json

import pytest

from fsl_app import shell
from fsl_app.widgets.notices import show_notice
from fsl_core import open_data
from fsl_core.base.errors import UserError
from fsl_core.base.notices import Remedy, info, warning
from tests.cli.test_remedies import remedies
from tests.helpers import write_photos


@pytest.fixture
def on_every_page(monkeypatch):
    """A list of the arguments of `show_notice` calls, which are made above each page."""
    calls, header = [], shell._header

    def header_and_notices(tab, question):
        header(tab, question)
        for arguments in calls:
            show_notice(*arguments)

    monkeypatch.setattr(shell, "_header", header_and_notices)
    return calls


@pytest.fixture
def offered(open_tab, photos, on_every_page):
    """A tab on a page that shows one remedy, named "Do it"."""

    def offer(page, options, command="", about=None):
        on_every_page.append((warning("test", "Something is amiss.", Remedy("Do it", options, command)), about))
        return open_tab(photos).visit(page)

    return offer


def remedy_buttons(user):
    return [button for button in user.app.button if (button.key or "").startswith("remedy-")]


def test_each_severity_has_its_own_look(open_tab, photos, on_every_page):
    on_every_page += [[info("a", "A note.")], [warning("b", "A doubt.")], [UserError("A mistake.").notice]]
    user = open_tab(photos).visit("Data")
    assert "A note." in user.text("caption")
    assert (user.text("warning"), user.text("error")) == ("A doubt.", "A mistake.")


def test_a_notice_drawn_twice_has_buttons_whose_keys_differ_and_last(offered, on_every_page):
    user = offered("Data", {"exclude": "cat"})
    on_every_page *= 2
    keys = [button.key for button in remedy_buttons(user.run())]
    assert len(set(keys)) == 2
    assert [button.key for button in remedy_buttons(user.run())] == keys


def test_a_second_click_changes_nothing_more(offered):
    user = offered("Explore", {"exclude": "cat"}).press("Do it").press("Do it")
    assert (user.tab.data.exclude, user.tab.page) == (("cat",), "Explore")


def test_a_click_that_arrives_after_other_data_was_opened_does_nothing(offered, tmp_path):
    user, other = offered("Data", {"exclude": "cat"}), open_data(write_photos(tmp_path / "other")).spec
    user.tab.open(other)
    assert user.press("Do it").tab.data == other


@pytest.mark.parametrize("options", [{"exclude": "cat"}, {"group": "none"}])
def test_a_notice_about_other_data_has_no_button(offered, tmp_path, options):
    user = offered("Data", options, about=open_data(write_photos(tmp_path / "other")).spec)
    assert not remedy_buttons(user) and "Do it" in user.text("warning")


def test_a_remedy_with_no_control_is_given_for_the_command_line(offered):
    user = offered("Data", {"device": "cpu"})
    assert not remedy_buttons(user)
    assert user.text("warning") == "Something is amiss. On the command line: Do it (--device cpu)."


def test_values_set_the_controls_of_the_page_and_run_the_comparison(offered):
    user = offered("Compare", {"ways": 2, "shots": "1,2", "queries": 3, "leave_one_out": False}).press("Do it")
    assert (user.widget("number_input", "Ways").value, user.widget("multiselect", "Shots").value) == (2, ["1", "2"])
    assert len(user.tab.work.compare.runs) == 2 and "out of date" not in user.text()


def test_a_value_whose_control_is_on_another_page_leads_there(offered):
    user = offered("Data", {"group": "none"}).press("Do it")
    assert (user.tab.page, user.widget("selectbox", "Keep together").value) == ("Overview", "none")


def test_a_missing_value_opens_and_names_its_control(offered):
    user = offered("Explore", {"bands": None}).press("Do it")
    assert user.tab.page == "Data" and "Do it: see “Bands”." in user.text("toast")
    state = user.app.session_state
    assert (state["settings-Data-How the data is read"], state["sections"]) == (True, "Pixels")


def test_a_command_leads_to_its_page(offered):
    user = offered("Data", {}, "train membership").press("Do it")
    assert (user.tab.page, user.widget("selectbox", "What to train").value) == ("Train", "membership")


def test_a_training_setting_is_changed_and_shown(offered):
    user = offered("Train", {"set": "rate=0.0123"}).press("Do it")
    assert [box.value for box in user.app.text_input if box.label.startswith("rate ")] == ["0.0123"]
    assert user.app.session_state["recipe-values"] is True


def test_an_error_in_the_data_to_classify_offers_nothing_for_the_open_data(open_tab, photos, tmp_path, monkeypatch):
    def refuse(*_):
        raise UserError("It cannot be read.", Remedy("Leave the cats out", {"exclude": "cat"}))

    user = open_tab(photos).visit("Classify").press("Save the classifier")
    monkeypatch.setattr("fsl_app.reading.open_dataset", refuse)
    user.set("text_input", "Images to classify", str(write_photos(tmp_path / "other"))).press("Predict")
    assert "It cannot be read." in user.text("error") and not remedy_buttons(user)


def test_a_failed_job_keeps_its_remedies(open_tab, photos, monkeypatch):
    def fail(*_):
        raise UserError("It cannot be done.", Remedy("Keep copies together", {"group": "duplicates"}))

    monkeypatch.setattr("fsl_core.workspace.worker.Worker._work", fail)
    user = open_tab(photos).visit("Diagnose")
    assert user.text("error") == "It cannot be done."
    assert user.press("Keep copies together").widget("selectbox", "Keep together").value == "duplicates"


CONTROLS = {
    # option: the page that offers it, a value, and the kind, label and resulting value of its control
    "regions": ("Overview", False, "checkbox", "Make each annotated box an item", False),
    "exclude": ("Overview", "cat", "multiselect", "Leave out", ["cat"]),
    "masks": ("Overview", "cat/*", "multiselect", "Masks", ["cat/*"]),
    "no_guess": ("Overview", "splits", "checkbox", "Take folders such as train and test for splits", False),
    "name_encoding": ("Overview", "gbk", "text_input", "Encoding of an archive's names", "gbk"),
    "file_column": ("Overview", "photo", "text_input", "Column of file names", "photo"),
    "sheet": ("Overview", "Labels", "text_input", "Sheet", "Labels"),
    "intensity": ("Overview", "0,200", "text_input", "Black and white", "0,200"),
    "bands": ("Overview", "3,2,1", "text_input", "Bands", "3,2,1"),
    "channels": ("Overview", "w1,w2", "text_input", "Channel files", "w1,w2"),
    "where": ("Overview", "label=cat", "multiselect", "Use only these images", ["label=cat"]),
    "from_name": ("Overview", None, "text_input", "Pattern", None),
    "table": ("Overview", None, "text_input", "Label table", None),
    "data": ("Overview", None, "text_input", "Folder or file", None),
    "classes": ("Overview", None, "text_input", "The classes, separated by commas", None),
    "label": ("Data", "kind", "selectbox", "Labelling", "kind"),
    "good": ("Data", "cat", "selectbox", "Good class", "cat"),
    "group": ("Compare", "duplicates", "selectbox", "Keep together", "duplicates"),
    "site": ("Data", "kind", "selectbox", "Site", "kind"),
    "against": ("Data", "kind", "selectbox", "Other labelling", "kind"),
    "encoder": ("Explore", "pixels", "selectbox", "Encoder", "pixels"),
    "ways": ("Episode", 2, "number_input", "Ways", 2),
    "shots": ("Data", "1,2", "multiselect", "Shots", ["1", "2"]),
    "queries": ("Data", 2, "number_input", "Queries", 2),
    "methods": ("Data", "protonet,auto", "multiselect", "Methods", ["protonet", "auto"]),
    "resample": ("Data", "images", "selectbox", "The data interval resamples", "images"),
    "leave_one_out": ("Data", True, "toggle", "Leave-one-out", True),
    "arch": ("Train", "conv4", "selectbox", "Architecture", "conv4"),
    "pretrained": ("Train", False, "toggle", "Pretrained", False),
    "method": ("Train", "cross-entropy", "selectbox", "Trained through", "cross-entropy"),
    "teacher": ("Train", None, "selectbox", "Teacher", None),
    "vector": ("Train", True, "selectbox", "What to train", "vfh"),
    "set": ("Train", None, "expander", "The recipe's values", None),
    "overwrite": ("Train", None, "popover", "Rename or delete", None),
    "precision": ("Classify", 0.9, "number_input", "Accepted predictions must be right (precision, %)", 90),
    "sort_into": ("Classify", None, "text_input", "Copy into a folder for each class", None),
}
COMMAND_LINE_ONLY = {"device", "plugin", "clear", "out", "effort"}


def test_every_option_that_the_core_offers_has_a_control_or_is_for_the_command_line():
    assert {name for _, options, _ in remedies() for name in options} - set(CONTROLS) == COMMAND_LINE_ONLY


@pytest.mark.parametrize("option", CONTROLS)
def test_a_remedy_leads_to_its_control_and_sets_it(open_tab, photos, on_every_page, monkeypatch, option):
    page, value, kind, label, shown = CONTROLS[option]
    user = open_tab(photos, from_name=[r"kind=(\d)\."]).run()
    if page == "Classify":
        user.visit(page).press("Save the classifier").press("Predict")
    monkeypatch.setattr("fsl_core.workspace.jobs.launch_worker", lambda *_: None)
    user.tab.work.train.network = "encoder"
    user.tab.work.train.method = "distillation" if option == "teacher" else None
    on_every_page.append([warning("test", "Odd.", Remedy("Choose", {option: None}), Remedy("Set", {option: value}))])
    assert f"Choose: see “{label}”." in user.visit(page).press("Choose").text("toast")
    if value is not None:
        assert user.press("Set").widget(kind, label).value == shown


@pytest.mark.long
def test_boxes_that_were_given_as_a_table_are_opened_as_boxes(open_tab, photos):
    images = [
        {"id": number, "file_name": id_, "width": 24, "height": 24} for number, id_ in enumerate(open_data(photos).ids)
    ]
    boxes = [{"id": image["id"], "image_id": image["id"], "category_id": 1, "bbox": [2, 2, 18, 18]} for image in images]
    coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "pet"}]}
    (photos / "boxes.json").write_text(json.dumps(coco))
    user = open_tab().visit("Data").set("text_input", "Folder or file", str(photos))
    user.set("text_input", "Label table (optional)", str(photos / "boxes.json")).press("Open")
    assert "36 regions" in user.press("Make each annotated box an item").text()
