import pytest

from tests.browser.driver import served
from tests.figures.reading import csv_rows, svg_lines
from tests.helpers import write_photos

pytestmark = pytest.mark.browser


@pytest.mark.slow
def test_the_maps_download_is_the_map_on_the_screen(visit, tmp_path):
    folder = write_photos(tmp_path / "photos")
    ids = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.png"))
    lights = {id_: ("day", "night")[row % 2] for row, id_ in enumerate(ids)}
    (folder / "metadata.csv").write_text("file_name,light\n" + "".join(f"{id_},{lights[id_]}\n" for id_ in ids))
    with served(folder, "--encoder", "pixels") as url:
        user = visit(f"{url}/explore")
        user.use_pca()
        user.choose_setting("Side by side with", "light")
        user.choose_setting("Show only", "dog")
        x, y = user.spots()[13]
        user.page.mouse.click(x, y)
        user.see("1 selected")
        user.settle()

        rows = csv_rows(user.download("Download", "CSV").read_bytes())
        assert {row["id"]: row["series_2"] for row in rows} == {id_: lights[id_] for id_ in ids[12:24]}
        assert [row["id"] for row in rows if row["selected"] == "True"] == user.ids("selection") == [ids[13]]
        lines = svg_lines(user.download("Download", "SVG").read_bytes())
        assert {"PCA of photos by label and light", "dog", "day", "night"} <= set(lines) and "cat" not in lines
        assert "Data: photos. Encoder: pixels." in " ".join(lines)

        (tmp_path / "map.html").write_bytes(user.download("Download", "Interactive HTML").read_bytes())
    reader = visit((tmp_path / "map.html").as_uri())
    reader.see("Only 12 of 36 images")
    assert reader.page.locator(".legendtext, .legend2text").all_text_contents() == ["dog", "day", "night"]
