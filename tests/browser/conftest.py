import pytest

from tests.browser.driver import FLAGS, User, find_chromium


@pytest.fixture(scope="module")
def chromium():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    if not find_chromium():
        pytest.skip("no Chromium or Chrome is on PATH, and FEWSHOT_CHROMIUM names none")
    with playwright.sync_playwright() as started:
        yield started.chromium.launch(executable_path=find_chromium(), args=FLAGS)


@pytest.fixture
def visit(chromium):
    """Open a tab. When the test ends, no tab may have met an error."""
    users = []

    def open_tab(url, **options):
        users.append(User(chromium.new_page(viewport={"width": 1280, "height": 720}), url, **options))
        return users[-1]

    yield open_tab
    try:
        for user in users:
            user.check_clean()
    finally:
        for user in users:
            user.page.close()
