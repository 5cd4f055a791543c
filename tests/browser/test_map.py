import pytest

from tests.browser.driver import served
from tests.helpers import write_photos

pytestmark = pytest.mark.browser


def of_map(user, expression):
    return user.page.locator(".map").evaluate(f"root => (map => {expression})(root.map)")


@pytest.mark.long
def test_the_map_shows_images_keeps_a_selection_and_loses_no_quick_click(visit, tmp_path):
    folder = write_photos(tmp_path / "photos", classes=("cat", "dog"), each=20, noise=90)
    with served(folder, "--encoder", "pixels") as url:
        user = visit(f"{url}/explore")
        user.use_pca()
        assert of_map(user, "map.panes[0].names.map(([code]) => map.panes[0].classes[code].text).includes('cat')")
        spots, box = user.spots(), user.page.locator(".overlay").bounding_box()
        user.page.mouse.click(*spots[0])
        user.see("1 selected")
        user.page.mouse.click(box["x"] + 3, box["y"] + 3)
        user.settle()
        user.see("1 selected")

        assert of_map(user, "map.panes[0].tiles.length") == 0
        user.page.mouse.move(*spots[0])
        user.page.mouse.wheel(0, -600)
        drawn = "root => root.map.panes[0].tiles.length && [...root.map.pictures.kept.values()].some(Boolean)"
        user.page.wait_for_function(drawn, arg=user.page.locator(".map").element_handle())
        user.press("Fit")

        user.visit("Episode")
        user.map_ready("PCA")
        spots = user.spots()
        apart = {(round(x / 6), round(y / 6)): row for row, (x, y) in spots.items()}
        rows = sorted(apart.values())
        rows = rows[:: len(rows) // 10][:10]
        for row in rows:
            user.page.mouse.click(*spots[row])
            user.page.wait_for_timeout(300)
        user.part("trays").locator(".tile").nth(len(rows) - 1).wait_for()
        user.settle()
        assert len(user.ids("trays")) == len(rows)
        assert not of_map(user, "map.panes[0].points.gl.isContextLost()")

        # A click runs only a part of the page, which must still save, show errors and change the page.
        user.page.reload()
        user.press("Undo")
        assert len(user.ids("trays")) == len(rows) - 1
        user.press("Add random queries")
        user.press("Fresh queries")
        user.see("there are no fresh queries")
        user.press("Save as a classifier")
        user.page.wait_for_url("**/classify?*")
