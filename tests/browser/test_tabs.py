"""A hurried user, on one server: each test has data of its own."""

import csv
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.browser.driver import free_port, served
from tests.helpers import write_photos

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def app(chromium, tmp_path_factory):
    root = tmp_path_factory.mktemp("tabs")
    with served(write_photos(root / "first"), "--encoder", "pixels", FEWSHOT_HOME=str(root / "home")) as url:
        yield url


@pytest.fixture
def folder(tmp_path, request):
    """Labels follow the images' content, so no two tests have the same."""
    noise = 20 + sum(request.node.name.encode()) / 1000
    return write_photos(tmp_path / "animals", classes=("catfish", "dog"), each=20, noise=noise)


@pytest.fixture
def user(app, visit, folder):
    user = visit(f"{app}/data")
    open_folder(user, folder)
    user.see("40 images")
    return user


def open_folder(user, folder):
    """Enter opens it, and leads to the Overview."""
    user.press("Open other data")
    user.type("Folder or file", folder)
    user.press("How it was read")


def box(user, label):
    return user.page.get_by_role("combobox", name=label, exact=True)


def type_only(user, label, text):
    """No Enter."""
    box(user, label).click()
    box(user, label).press("ControlOrMeta+a")
    box(user, label).press_sequentially(text)


def tile(user, number, key="label-grid"):
    return user.part(key).locator(".tile").nth(number)


def exported(user, column):
    with user.download("Export labels").open(encoding="utf-8-sig") as file:
        return {row["file_name"]: row[column] for row in csv.DictReader(file) if row[column]}


def session_of(user):
    return parse_qs(urlsplit(user.page.url).query)["session"]


def start_labelling(user):
    user.visit("Label")
    user.choose("Labelling", "mine")
    user.press("All")
    return user.ids("label-grid")


@pytest.mark.slow
def test_back_and_forward_walk_the_pages(user, app, visit):
    steps, session = user.page.evaluate("history.length"), session_of(user)
    user.press("See if it will work")  # a button, where the others are links
    user.see("How it was read")
    user.visit("Label")
    user.visit("Episode")
    assert user.page.evaluate("history.length") == steps + 3
    visit(f"{app}/data").see("36 images")  # the newest session is now another tab's
    back, forward = user.page.go_back, user.page.go_forward
    for move, path, text in [
        (back, "/label", "Export labels"),
        (back, "/overview", "How it was read"),
        (back, "/data", "Open other data"),
        (forward, "/overview", "How it was read"),
        (forward, "/label", "Export labels"),
    ]:
        move()
        user.see(text)
        user.settle()
        assert (urlsplit(user.page.url).path, session_of(user)) == (path, session)
        if move == back:
            user.page.reload()
            user.see(text)
            user.part("open-data").get_by_text("animals").first.wait_for()


@pytest.mark.long
def test_browsing_replaces_what_was_typed(user, tmp_path):
    write_photos(tmp_path / "browsed", each=2)
    user.page.reload()
    user.press("Open other data")
    user.fill("Folder or file", tmp_path / "typed").press("Tab")
    box(user, "Browse").fill("browsed/")
    user.page.get_by_role("option", name="browsed/").click()
    user.settle()
    user.press("Open")
    user.see("6 images")


@pytest.mark.long
def test_the_keyboard_reaches_the_grid_and_number_keys_label(user):
    user.visit("Label")
    ids = user.ids("label-grid")
    tile(user, 0).focus()
    for key in ("ArrowRight", "2", "2", "ArrowLeft", "1"):
        user.page.keyboard.press(key)
        user.settle()
    tile(user, 5).hover()
    user.page.keyboard.press("2")
    user.settle()
    assert user.part("label-grid").locator(".tile[tabindex='0']").count() == 1
    labels = exported(user, "label")
    assert [id_ for id_ in ids[:8] if labels[id_] == "dog"] == [ids[1], ids[5]]


@pytest.mark.long
def test_a_class_typed_without_enter_labels_the_clicked_image(user):
    user.visit("Label")
    user.press("All")
    ids, wanted = user.ids("label-grid"), {}
    for number, name in enumerate(["new", "cat", "dog", "catfish", "do"], start=14):
        type_only(user, "Class", name)
        if name in ("cat", "do"):
            user.page.get_by_role("option").last.hover()  # the mouse crosses the longer name on its way
        tile(user, number).click(delay=0 if number % 2 else 600)
        user.settle()
        wanted[ids[number]] = name
        assert box(user, "Class").input_value() == name
    assert exported(user, "label").items() >= wanted.items()

    type_only(user, "Class", "tabbed")
    user.page.keyboard.press("Tab")
    user.settle()
    type_only(user, "Class", "dropped")
    user.escape()
    assert box(user, "Class").input_value() == "tabbed"
    type_only(user, "Class", "catf")
    user.page.get_by_role("option", name="catfish", exact=True).click()
    user.settle()
    assert box(user, "Class").input_value() == "catfish"


@pytest.mark.slow
def test_a_class_typed_without_enter_goes_into_the_episode(user):
    user.visit("Explore")
    user.use_pca()
    user.visit("Episode")
    user.map_ready("PCA")
    type_only(user, "Class", "cat")
    user.page.mouse.click(*max(user.spots().values(), key=lambda spot: spot[1]))
    user.see("support: 1")
    user.press("Grid")
    type_only(user, "Class", "eel")
    user.part("episode-grid").locator(".tile:not(.marked)").last.click()
    user.settle()
    assert user.part("trays").locator(".heading .name").all_text_contents() == ["cat", "eel"]
    assert len(user.ids("trays")) == 2


@pytest.mark.long
def test_a_table_counts_without_enter_and_returns_with_its_data(user, folder, tmp_path):
    rows = [f"{path.relative_to(folder).as_posix()},{'ab'[n % 2]}" for n, path in enumerate(folder.rglob("*.png"))]
    (tmp_path / "sides.csv").write_text("\n".join(["file_name,side", *rows]))
    user.press("Open other data")
    user.page.get_by_role("textbox", name="Label table (optional)").fill(str(tmp_path / "sides.csv"))
    user.press("Open")
    user.escape()
    user.choose("Use only these images", "side=a")
    user.see("20 images")
    user.press("Open other data")
    user.fill("Label table (optional)", "")
    user.type("Folder or file", write_photos(tmp_path / "other", each=3))
    user.press("How it was read")
    user.see("9 images")
    open_folder(user, folder)
    user.see("20 images")
    user.press("How the data is read")
    user.see("With the table")


@pytest.mark.slow
def test_the_review_grid_keeps_its_order_and_a_double_click_accepts_once(user):
    start_labelling(user)
    for name, number in (("fish", 0), ("hound", 25)):
        user.choose("Class", name)
        tile(user, number).click()
        user.settle()
    user.press("Predictions")
    order = user.ids("label-grid")
    tile(user, 3).click()
    user.see("3 of 40 images labelled")
    user.settle()
    assert user.ids("label-grid") == order
    for pause in (0, 150):
        user.page.get_by_role("button", name="Accept this page").dblclick(delay=pause)
        user.see("32 of 40 images labelled")
        user.settle()
        assert len(exported(user, "mine")) == 32
        user.press("Undo")
        user.see("3 of 40 images labelled")


@pytest.mark.long
@pytest.mark.parametrize("same_address", [pytest.param(False, marks=pytest.mark.slow), True])
def test_undo_takes_back_only_this_tabs_change(user, app, visit, folder, same_address):
    ids = start_labelling(user)
    user.choose("Class", "one")
    tile(user, 0).click()
    user.see("1 of 40 images labelled")
    other = visit(user.page.url if same_address else f"{app}/data")
    if not same_address:
        open_folder(other, folder)
        other.visit("Label")
    other.choose("Class", "two")
    tile(other, 1).click()
    other.see("2 of 40 images labelled")
    for tab in (user, other):
        tab.page.reload()
        tab.see("2 of 40 images labelled")
        tab.settle()
    assert [box(tab, "Class").input_value() for tab in (user, other)] == ["one", "two"]
    user.press("Undo")
    assert exported(user, "mine") == {ids[1]: "two"}
    user.press("Redo")
    other.press("Undo")
    assert exported(other, "mine") == {ids[0]: "one"}


@pytest.mark.slow
def test_open_tabs_come_back_after_a_restart(visit, photos, folder):
    port = free_port()
    with served(photos, "--encoder", "pixels", port=port) as url:
        labeller = visit(f"{url}/data")
        open_folder(labeller, folder)
        ids = start_labelling(labeller)
        labeller.choose("Class", "kept")
        explorer = visit(f"{url}/explore")
        explorer.use_pca()
        grids = {labeller: "label-grid", explorer: "selection"}
        old = {user: tile(user, 0, key).locator("img").get_attribute("src") for user, key in grids.items()}
    with served(photos, "--encoder", "pixels", port=port):
        for user, key in grids.items():
            fresh = tile(user, 0, key).locator(f"img:not([src='{old[user]}'])")
            user.page.wait_for_function("image => image.naturalWidth > 0", arg=fresh.element_handle())
        tile(labeller, 2).click()
        labeller.see("1 of 40 images labelled")
        assert exported(labeller, "mine") == {ids[2]: "kept"}
        explorer.map_ready("PCA")
        explorer.page.mouse.click(*explorer.spots()[13])
        explorer.see("1 selected")
        explorer.settle()
        assert explorer.ids("selection")[0].startswith("dog/")
