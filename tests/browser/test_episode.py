import json
import re

import pytest
from PIL import Image

from fsl_core import open_data
from tests.browser.driver import served, with_token
from tests.helpers import write_photos

pytestmark = pytest.mark.browser


def results(user):
    """Each method's accuracy, as it is drawn."""
    user.see("Dotted: chance")
    user.settle()
    names, values = (user.page.locator(f".bars .{part}").all_text_contents() for part in ("name", "value"))
    return dict(zip(names, values, strict=True))


@pytest.mark.slow
def test_click_an_episode_together_explain_it_and_keep_it(visit, pretrained, tmp_path, fewshot):
    pretrained("resnet18")
    folder = write_photos(tmp_path / "photos", classes=("cat", "dog"), each=20, noise=90)
    ids = list(open_data(folder).ids)
    with served(folder) as url:
        user = visit(f"{url}/explore")
        user.use_pca()
        user.visit("Episode")
        user.map_ready("PCA")
        user.see("still needs two classes")
        spots = user.spots()
        cats, dogs = ([row for row in spots if ids[row].startswith(name)] for name in ("cat", "dog"))
        for row in (*cats[:3], *dogs[:4]):
            user.page.mouse.click(*spots[row])
        user.see("still needs a query image")
        user.press("query")
        for row in (*cats[3:8], *dogs[3:8]):  # the first of these dogs was support, and moves
            user.page.mouse.click(*spots[row])
        user.see("on 10 queries")
        shown = results(user)
        assert list(shown) == ["ProtoNet", "Subspace", "Simplex", "FSN", "TFH"]
        built = [ids[row] for row in (*cats[:3], *dogs[:3], *cats[3:8], *dogs[3:8])]
        assert user.ids("trays") == built
        assert Image.open(user.download("Chart", "Download", "PNG (300 dpi)")).width == 1050

        user.part("trays").locator(".tile").first.click()
        user.see("support: 2")
        user.press("Undo")
        assert user.ids("trays") == built
        user.press("Redo")
        assert user.ids("trays") == built[1:]
        user.press("Undo")

        saved = user.download("File", "Save the episode")
        assert list(json.loads(saved.read_text())["support"]) == built[:6]
        answer = fewshot("compare", folder, "--episode", saved, "--methods", ",".join(shown))
        assert {r["method"]: f"{r['accuracy']:.1%}" for r in answer["results"]} == shown

        user.part("answers").locator("tbody tr").first.click()
        user.see("Lines on the map lead to the support")
        user.press("Why this query")
        user.see("The support images nearest to this query")
        user.settle()
        assert sorted(user.ids("why-images")) == sorted(built[:6])
        for view, text in {
            "Simplices": "membership",
            "Hallucination": "prototype moved by",
            "Projection": "A projection onto",
            "Confusion": "Confusion of",
            "Support": "this support beats",
        }.items():
            user.press(view)
            user.see(text)

        user.page.reload()
        assert (results(user), user.ids("trays")) == (shown, built)
        user.choose("Encoder", "pixels")
        user.see("TFH was skipped")
        assert user.ids("trays") == built

        other = visit(f"{url}/episode")
        other.press("Shortcuts")
        other.press("Clear the episode")
        other.see("still needs two classes")
        user.page.reload()
        user.see("TFH was skipped")
        assert user.ids("trays") == built
        session = user.page.url.partition("?")[2]
    with served() as url:
        user = visit(f"{url}/episode?{session}")
        user.see("TFH was skipped")
        assert user.ids("trays") == built
        user.press("Shortcuts")
        user.press("Use all remaining images as queries")
        user.see("on 34 queries")
        user.escape()
        user.press("File")
        user.page.locator("input[type=file]").set_input_files(
            {"name": "e.json", "mimeType": "application/json", "buffer": saved.read_bytes()}
        )
        user.see("on 10 queries")


@pytest.mark.slow
def test_made_up_classes_from_the_grid_become_a_classifier(visit, tmp_path, fewshot):
    folder = write_photos(tmp_path / "photos", classes=("cat", "dog"))
    for path in list(folder.rglob("*.png")):
        path.rename(folder / path.name)
    with served(folder, "--encoder", "pixels", "--no-guess", "names") as url:
        user = visit(f"{url}/episode")
        user.press("Grid")
        ids, tiles = user.ids("episode-grid"), user.part("episode-grid").locator(".tile")
        for name, animal in (("bruised", "cat"), ("clean", "dog")):
            user.choose("Class", name)
            for number in [number for number, id_ in enumerate(ids) if id_.startswith(animal)][:3]:
                tiles.nth(number).click()
            user.settle()
        user.press("Shortcuts")
        user.press("Use all remaining images as queries")
        user.see("No query has a known class")
        user.escape()
        user.press("Save as a classifier")
        user.press("Save the classifier")
        user.press("Predict")
        user.see("Download predictions")
        user.page.get_by_text("This classifier:").click()
        predictions, model = user.download("Download predictions"), user.download("Download")
        assert fewshot("predict", model, folder, "--out", tmp_path / "p.csv")["predictions"] == {
            "bruised": 12,
            "clean": 12,
        }
        assert (tmp_path / "p.csv").read_bytes() == predictions.read_bytes()

        user.visit("Label")
        user.choose("Class", "kept")
        first, third = (user.part("label-grid").locator(".tile").nth(n).bounding_box() for n in (0, 2))
        user.drag([(first["x"] + 30, first["y"] + 30), (third["x"] + 30, third["y"] + 50)])
        user.see("3 of 24 images labelled")
        user.press("Undo")
        user.see("0 of 24 images labelled")
        user.press("Redo")
        (tmp_path / "labels.csv").write_bytes(user.download("Export labels").read_bytes())
        assert set(open_data(folder, table=tmp_path / "labels.csv").classes_of("label")) == set(
            user.ids("label-grid")[:3]
        )


@pytest.mark.slow
def test_widgets_that_load_late_keep_their_values(visit, tmp_path):
    with served(write_photos(tmp_path / "photos"), "--encoder", "pixels") as url:
        user, held = visit("about:blank"), []
        user.page.route(re.compile(r"/(Selectbox|ButtonGroup)\.[^/]*\.js"), lambda route: held.append(route))
        user.page.goto(with_token(f"{url}/episode"))
        user.page.locator(".legend > *").first.wait_for()
        user.press("Start from a random episode")
        assert held
        for route in held:
            route.continue_()
        encoder = user.page.get_by_role("combobox", name="Encoder", exact=True)
        encoder.wait_for()
        user.press("Undo")
        assert encoder.input_value() == "pixels"
        assert user.page.get_by_role("radio", name="support", exact=True).is_checked()
