import re
import shutil
import zipfile

import numpy as np
import pytest

from fsl_core import open_data
from tests.browser.driver import served, streamlit_run
from tests.helpers import HOSTILE, settings, write_photos

pytestmark = pytest.mark.browser
PAGES = [
    "Data",
    "Demo",
    "Overview",
    "Episode",
    "Diagnose",
    "Compare",
    "Label",
    "Classify",
    "Evaluate",
    "Train",
    "Report",
    "Explore",
]


@pytest.mark.long
def test_hover_lasso_after_filtering_and_details(visit, photos):
    ids = open_data(photos).ids
    with served(photos, "--encoder", "pixels") as url:
        user = visit(f"{url}/explore")
        user.use_pca()
        user.page.mouse.move(*user.spots()[13])
        user.see(ids[13])
        user.page.wait_for_function(
            "image => image.naturalWidth > 0", arg=user.page.locator(".tip img").element_handle()
        )

        user.choose_setting("Show only", "dog")
        user.page.mouse.move(*user.spots()[13])
        user.page.mouse.wheel(0, -100)
        user.settle()
        spots, box = user.spots(), user.page.locator(".overlay").bounding_box()
        cut = np.median([spots[row][0] for row in range(12, 24)])
        left, top, bottom = box["x"] + 2, box["y"] + 2, box["y"] + box["height"] - 2
        user.drag([(left, top), (cut, top), (cut, bottom), (left, bottom)])
        inside = {ids[row] for row in range(12, 24) if left < spots[row][0] < cut and top < spots[row][1] < bottom}
        user.see(f"{len(inside)} selected")
        user.settle()
        assert set(user.ids("selection")) == inside != set()
        assert user.spots() == spots

        user.page.locator(".legend button", has_text="dog").click()
        user.press("Fit")
        user.press("Box")
        user.drag([(left, top), (left + box["width"] - 4, bottom)])
        user.see("36 selected")
        user.page.reload()
        user.see("36 selected")
        user.settle()
        chosen = user.ids("selection")[2]
        user.part("selection").locator(".tile").nth(2).click()
        user.press("Details")
        assert ids[user.page.locator(".map").evaluate("root => root.map.rows[root.map.focus]")] == chosen
        user.see("Nearest neighbours")
        assert {id_[:3] for id_ in user.ids("similar")[:11]} == {chosen[:3]}


@pytest.mark.slow
def test_pca_stands_in_until_umap_is_ready_and_the_sliders_refit_it(visit, photos):
    with served(photos, "--encoder", "pixels") as url:
        user = visit(f"{url}/explore")
        user.page.set_default_timeout(300_000)  # in a new environment umap-learn compiles first
        user.page.get_by_text(re.compile("PCA keeps.*UMAP is on its way")).wait_for()
        user.map_ready()
        layouts = [user.spots()]
        user.press("Settings")
        for slider, caption in {
            "Neighbours (n_neighbors)": "(n_neighbors 14, min_dist 0.8)",
            "Minimum distance (min_dist)": "(n_neighbors 14, min_dist 0.75)",
        }.items():
            user.page.get_by_role("slider", name=slider).press("ArrowLeft")
            user.see(caption)
            user.settle()
            assert user.spots() not in layouts
            layouts.append(user.spots())


@pytest.mark.slow
def test_hostile_names_stay_text_on_every_page(visit, tmp_path):
    folder = write_photos(tmp_path / "photos", classes=HOSTILE, each=24, noise=400)
    rows = "".join(f"{id_},{HOSTILE[row % 2]}\n" for row, id_ in enumerate(open_data(folder).ids))
    (folder / "metadata.csv").write_text(f"file_name,{HOSTILE[1]}\n{rows}")
    with served(folder, "--encoder", "pixels") as url:
        user = visit(f"{url}/explore")

        def check(where=None):
            user.settle()
            for name in HOSTILE if where else ():
                where.first.wait_for()
                assert name in "".join(where.all_text_contents())
            assert user.page.locator("img[src=x], .katex").count() == 0
            user.check_clean()

        user.use_pca()
        user.choose_setting("Side by side with", HOSTILE[1])
        check(user.page.locator(".legend"))
        assert user.page.locator(".pane").count() == 2
        user.press("Energy")
        user.see("Gaussian control")
        check(user.page.locator(".legendtext"))
        user.press("Subspaces")
        user.see("(stress)")
        user.click_chart(user.page.locator(".scatterlayer .point").first)
        user.see("12 images")
        user.visit("Data")
        check(user.part("preview").locator(".heading"))
        user.visit("Episode")
        user.press("Start from a random episode")
        user.part("answers").locator("tbody tr").first.click()
        user.press("Why this query")
        user.see("distance to")
        check(user.page.get_by_role("columnheader"))
        user.visit("Diagnose")
        user.see("ProtoNet reaches")
        check()
        user.part("try-0").locator("button").click()
        user.see("Accuracy (%)")
        user.press("Classes")
        user.press("Settings")  # for the first time, several runs after its values were set
        assert user.page.get_by_role("spinbutton", name="Episodes").input_value() == "600"
        user.escape()
        user.see("Recall of each class")
        check(user.page.locator("g.ytick"))
        user.click_chart(user.part("chart-confusion").locator(".scatterlayer .point").first)
        user.see("the most frequent first")
        user.press("Episodes")
        user.press("Open in the builder")
        user.see("Dotted: chance")
        user.visit("Report")
        user.press("Write the report")
        user.see("Download the report")
        assert "report/record.json" in zipfile.ZipFile(user.download("With its figures")).namelist()
        check()


@pytest.mark.slow
def test_opening_data_and_its_mistakes(visit, photos, tmp_path):
    (tmp_path / "pairs.csv").write_text("a,b,size\ncat00.png,dog00.png,big\n")
    np.savez(tmp_path / "three.npz", embeddings=np.ones((3, 4)))
    with served(photos, "--encoder", "pixels", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path / "empty")) as url:
        user = visit(f"{url}/explore")
        user.choose("Encoder", "resnet18")
        user.see("cannot be reached")
        user.press("Use raw pixels, which need no download")
        user.use_pca()
        user.visit("Data")
        user.press("Open other data")
        user.type("Folder or file", tmp_path / "gone")
        user.see("There is no folder or file")
        user.see("36 images in 3 classes")
        user.fill("Folder or file", photos)
        user.type("Label table (optional)", tmp_path / "pairs.csv")
        user.press("Use the column 'b'")
        user.see("Files without a row (35)")
        user.press("Open other data")
        user.page.get_by_text("Upload", exact=True).first.click()
        user.page.locator("input[type=file]").set_input_files(shutil.make_archive(tmp_path / "sent", "zip", photos))
        user.press("Open the upload")
        user.see("sent: 36 images")
        user.visit("Data")
        user.press("Open other data")
        user.type("Folder or file", tmp_path / "three.npz")
        user.see("three: 3 images")
        for page in PAGES:
            user.visit(page)
            user.check_clean()
        user.see("PCA keeps")


@pytest.mark.slow
def test_training_survives_a_refresh_cancels_and_resumes(visit, trained):
    with served(trained["data"], "--encoder", "pixels") as url:
        user = visit(f"{url}/train")

        def change(name, value):
            user.press("Settings")
            if not user.page.get_by_label(f"{name} (our choice)", exact=True).first.is_visible():
                user.page.get_by_text("The recipe's values").click()
            user.type(f"{name} (our choice)", value)
            user.escape()
            user.see("Estimated time")
            user.settle()

        user.press("Settings")
        user.choose("Architecture", "conv4")
        user.page.reload()  # which closes the menu, whether or not Escape has
        change("size", 16)
        change("steps", 10)
        user.press("Start")
        user.see("Finished:")
        run = user.page.get_by_role("combobox", name="Run", exact=True)
        finished = run.input_value()
        change("steps", 1_000_000)
        user.press("Start")
        user.see("of 1,000,000")
        endless = run.input_value()
        assert endless != finished
        user.choose("Run", finished)
        user.see("This run finished")
        assert user.page.get_by_text("of 1,000,000").count() == 0
        user.choose("Run", endless)
        user.page.reload()
        user.see("of 1,000,000")
        assert (run.input_value(), user.page.get_by_text("This run finished").count()) == (endless, 0)
        user.press("Cancel")
        user.press("Resume")
        user.see("of 1,000,000")
        user.press("Cancel")
        user.see("stopped before the end")
        assert run.input_value() == endless
        user.press("Checkpoints")
        user.press("Use")
        user.visit("Episode")
        user.press("Start from a random episode")
        user.press("Train one now")
        user.page.locator(".bars .name", has_text="TFH").wait_for(timeout=300_000)
        user.page.get_by_text("Notes (").click()
        user.see("Its checkpoint was trained on 4 classes")


@pytest.mark.long
def test_streamlit_run_serves_the_same_app(visit, photos):
    from fsl_core.workspace.session_state import SessionState
    from fsl_core.workspace.sessions import Session

    Session(settings(), SessionState(open_data(photos).spec, "pixels")).save()
    with served(command=streamlit_run()) as url:
        user = visit(f"{url}/explore")
        user.use_pca()
        assert len(user.spots()) == 36
