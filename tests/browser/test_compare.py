"""What only a browser can tell of Compare: typing into a list, and a click on a legend."""

import pytest

from tests.browser.driver import served
from tests.figures.reading import csv_rows

pytestmark = pytest.mark.browser


@pytest.mark.slow
def test_typing_adds_one_method_and_a_download_follows_the_legend(visit, photos):
    with served(photos, "--encoder", "pixels") as url:
        user = visit(f"{url}/compare")
        user.see("Write a report")
        user.press("Methods")
        user.part("ComparisonForm-methods").get_by_role("button", name="Clear all").click()
        user.settle()
        box = user.part("ComparisonForm-methods").locator("input")
        box.fill("fsn")
        box.press("Enter")
        user.see("A class is many small flats")
        assert user.page.get_by_text("a trained network decides").count() == 0
        user.escape()

        user.visit("Explore")
        user.press("Energy")
        user.page.locator(".legendtoggle").first.click()
        user.page.wait_for_timeout(600)  # Plotly waits for a second click
        user.settle()
        rows = csv_rows(user.download("Download", "CSV").read_bytes())
        assert {row["series"] for row in rows} == {"dog", "eel", "Gaussian control"}
