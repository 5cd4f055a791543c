import pytest

from tests.browser.driver import served
from tests.helpers import write_images

pytestmark = pytest.mark.browser


@pytest.mark.long
def test_a_remedy_leads_to_its_control_or_is_applied_once(visit, tmp_path):
    folder = write_images(tmp_path / "pets", [f"{name}.{number}.png" for name in ("cat", "dog") for number in range(6)])
    with served(folder, "--encoder", "pixels") as url:
        user = visit(f"{url}/data")
        user.see("12 images in 2 classes")
        user.page.get_by_text("Notes on how it was read").click()
        user.press("Give a rule for them")
        user.see("see “Pattern”")
        user.page.wait_for_function(
            "box => box.checkVisibility() && box.getBoundingClientRect().bottom < innerHeight",
            arg=user.part("reading-from_name").element_handle(),
        )
        user.escape()
        user.page.locator("button").get_by_text("Ignore them").dblclick()
        user.see("12 images without classes")
        user.settle()
        user.press("How the data is read")
        user.page.get_by_role("tab", name="Names").click()
        assert not user.page.get_by_role("checkbox", name="Take classes from file names").is_checked()
