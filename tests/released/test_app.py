"""The release's saved work, seen in the real app."""

import contextlib
import json
import re
import shutil

import pytest

from fsl_core.cli import main
from tests.browser.driver import FLAGS, User, find_chromium, served
from tests.released.kit import SAVED, V1, read_csv, write_photos, write_table

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
pytestmark = pytest.mark.browser
PATIENCE = 60_000


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        pytest.skip("no Chromium or Chrome is on PATH, and FEWSHOT_CHROMIUM names none")
    with playwright.sync_playwright() as started:
        yield started.chromium.launch(executable_path=find_chromium(), args=FLAGS)


@pytest.fixture(scope="module")
def app(browser, tmp_path_factory):
    root = tmp_path_factory.mktemp("released").resolve()
    work = shutil.copytree(V1 / "work", root / "home" / "work")
    write_table(root / "table.csv", write_photos(root / "photos"))
    shutil.copy(V1 / "vectors.npz", root)
    (work / "models").mkdir()
    shutil.copy(SAVED / "models" / "pixels.safetensors", work / "models")
    # The app stores whole paths, and the examples hold none.
    place = json.dumps(root.as_posix())[1:-1]
    for name in ("00000000000b", "00000000000c"):
        (work / "sessions" / f"{name}.json").write_text((SAVED / "session.json").read_text().replace("{ROOT}", place))
    (job,) = work.glob("jobs/*/job.json")
    job.write_text(job.read_text().replace("vectors.npz", f"{place}/vectors.npz"))
    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(SystemExit):
        patch.setenv("FEWSHOT_HOME", str(root / "home"))
        main(["encode", "demo", "--encoder", "pixels", "--device", "cpu"])  # so that no page waits for a worker
    flags = ["--host", "127.0.0.1", "--data-root", root, "--encoder", "pixels", "--device", "cpu"]
    with served(*flags, FEWSHOT_HOME=str(root / "home"), FEWSHOT_PLUGINS="") as url:
        yield url


@pytest.fixture
def resume(browser, app):
    """Open a saved session at the Data page."""
    page = browser.new_page(viewport={"width": 1600, "height": 900})
    users = []

    def open_session(name):
        users.append(User(page, f"{app}/data?session={name}"))
        return users[-1]

    yield open_session
    for user in users:
        user.check_clean()
    page.close()


def holds(user, label, value):
    box = user.page.get_by_label(label, exact=True).and_(user.page.locator("input")).filter(visible=True).first
    playwright.expect(box).to_have_value(value, timeout=PATIENCE)


def shows(user, *ids):
    for id_ in ids:
        user.page.locator(f'[title^="{id_}"]').first.wait_for()


def exported(user, column):
    return {row["file_name"]: row[column] for row in read_csv(user.download("Export labels")) if row[column]}


@pytest.mark.long
def test_session_and_labels(resume):
    user = resume("00000000000a")
    user.see("demo")
    user.page.get_by_text("All labellings").click()
    user.see("ripe")
    user.visit("Label")
    holds(user, "Labelling", "fruit")
    user.settle()
    user.press("Selection")
    shows(user, "plum/00.jpg")
    assert exported(user, "state") == {"plum/00.jpg": "ripe"}
    user.press("Redo")
    assert exported(user, "state") == {"plum/00.jpg": "ripe", "plum/01.jpg": "raw"}


@pytest.mark.long
def test_session_with_every_setting(resume):
    user = resume("00000000000b")
    user.see("24 images")
    user.see("label=dog")
    holds(user, "Encoder", "pixels")

    user.visit("Label")
    holds(user, "Labelling", "light")
    holds(user, "Class", "dusk")
    shows(user, "dog/11.png", "cat/09.png", "dog/02.png")

    user.visit("Episode")
    holds(user, "Class", "paws")
    shows(user, "dog/07.png", "cat/02.png", "dog/06.png")
    user.see("other shots of the support's objects")  # by the session's group, 'light'
    user.see("FSN (dim=1, combine=min, max_simplices=64)")
    user.see("Ridge (strength=0.5)")
    user.settle()
    episode = json.loads(user.download("File", "Save the episode").read_text())
    saved = json.loads((SAVED / "session.json").read_text())["state"]["work"]["{ROOT}/photos"]["episode"]
    assert {key: episode[key] for key in saved} == saved

    user.visit("Classify")
    holds(user, "Method", "Ridge")
    holds(user, "Classifier", "pixels")
    holds(user, "Images to classify", re.compile("photos$"))

    user.visit("Compare")
    user.press("Settings")
    holds(user, "Ways", "2")
    holds(user, "Keep together", "light")
    for label, value in {"Queries": "4", "Episodes": "37", "Seed": "11", "Over the values": "1,2"}.items():
        holds(user, label, value)


@pytest.mark.long
def test_job_of_recent_data(resume):
    user = resume("00000000000c")
    user.press("Open other data")
    user.page.get_by_role("button", name="vectors").click()
    user.see("96 images")
    user.escape()
    user.visit("Compare")
    user.press("Settings")
    holds(user, "Ways", "5")
    user.escape()
    user.see("FSN (dim=1)")
    user.see("100.0")
