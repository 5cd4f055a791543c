"""From a few labels to sorted folders, with a review at the speed of a typist."""

from collections import Counter

import pandas as pd
import pytest

from tests.browser.driver import served
from tests.helpers import photo, write_photos

pytestmark = [pytest.mark.browser, pytest.mark.slow]
CLASSES = ("cat", "dog", "eel", "fox")


def test_ten_labels_a_class_sort_a_thousand_images_in_six_interactions(visit, tmp_path):
    photos, new = write_photos(tmp_path / "photos", CLASSES, each=10), tmp_path / "new"
    new.mkdir()
    for number in range(1000):
        photo(100 + number, number % 4, noise=25 if number < 970 else 70).save(new / f"{number:03d}.png")
    with served("--encoder", "pixels") as url:
        user = visit(url)
        user.fill("Folder or file", photos)  # 1
        user.press("Open")  # 2
        user.press("Save and use it")  # 3
        user.fill("Images to classify", new)  # 4
        user.press("Predict")  # 5

        queue, keys, given = user.page.locator(".queue"), user.page.keyboard, {}
        queue.locator(".picture img").wait_for()
        for key in "123412341234":  # with no wait for the page
            given[queue.get_attribute("data-id")] = CLASSES[int(key) - 1]
            keys.press(key)
        for key in ("Backspace", "Backspace", "1", "2"):
            keys.press(key)
        given |= dict(zip(list(given)[-2:], CLASSES, strict=False))
        user.settle()
        user.see("Fit again with 12 labels")
        user.settle()
        following = queue.get_attribute("data-id")
        user.page.reload()
        user.page.locator(f'.queue[data-id="{following}"]').wait_for()
        assert len(given) == 12 and following not in given
        rows = pd.read_csv(user.download("Download predictions")).set_index("id")
        assert rows.loc[rows["prediction_source"] == "person", "prediction"].to_dict() == given

        user.press("Audit")
        user.see("0 of 30 checked")
        for _ in range(30):  # while the button that was clicked has the focus
            keys.press("Enter")
        user.see("100% right")

        user.press("Sort into folders")  # 6
        user.see("Copied 1,000 images")
    places = {path.name: path.parent.name for path in (tmp_path / "new-sorted").glob("*/*")}
    assert len(places) == 1000 and given.items() <= places.items()
    right = Counter(place == CLASSES[int(name[:3]) % 4] for name, place in places.items() if name not in given)
    assert right[True] > 800 and right[False] == Counter(places.values())["review"]
