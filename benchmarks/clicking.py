"""What a user waits for on the map, from real mouse input until the page shows the answer."""

from playwright.sync_api import Page

from benchmarks.browser import chromium, summary
from benchmarks.measuring import Rows, clustered, real
from fsl_core import embed, open_data
from fsl_core.base.settings import Settings
from fsl_core.validation.episodes.building import BuiltEpisode, random_episode
from fsl_core.validation.plan import TrialPlan
from fsl_core.workspace.sessions import Session
from tests.browser.driver import User, served

# Starts a clock in the page at the next release of the mouse, and stops it one frame after `read` gives a new value.
_STOPWATCH = """read => {
    const before = eval(read)
    window.waited = new Promise(done => addEventListener("pointerup", () => {
        const start = performance.now()
        const look = () => eval(read) !== before
            ? requestAnimationFrame(() => done(performance.now() - start)) : setTimeout(look, 5)
        look()
    }, {once: true, capture: true}))
}"""


def _waited(page: Page) -> float:
    return page.evaluate("window.waited") / 1000


def click() -> Rows:
    dataset = embed(open_data(real("fruits-stem.zip"))).dataset
    episode = random_episode(TrialPlan.of_labels(dataset, "stem"), 2, 10, 100, 0)
    session = Session(Settings.from_environment())
    session.open_data(dataset.spec)
    session.work.task, session.work.episode.built = "stem", BuiltEpisode(episode)
    session.save()
    times = []
    with served() as url, chromium() as browser:
        user = User(browser.new_page(), f"{url}/episode")
        user.map_ready()
        spots = user.spots()
        # The number of queries is in the chart's note, so moving a query into the support always changes the results.
        read = "[...document.querySelectorAll('p')].find(p => p.textContent.includes('Wilson'))?.textContent"
        for row in dataset.rows(episode.queries)[::13].tolist():
            user.page.mouse.move(*spots[row])
            user.page.wait_for_timeout(300)
            user.page.evaluate(_STOPWATCH, read)
            user.page.mouse.click(*spots[row])
            times.append(_waited(user.page))
            user.settle()
    yield summary("From a click that adds a support image to five new results", times)


def lasso() -> Rows:
    times = []
    with served(clustered(100_000, 20)) as url, chromium() as browser:
        user = User(browser.new_page(), f"{url}/explore")
        user.page.set_default_timeout(600_000)
        user.map_ready()
        box = user.page.locator(".overlay").bounding_box()

        def at(x: float, y: float) -> tuple[float, float]:
            return box["x"] + x * box["width"], box["y"] + y * box["height"]

        tiles = (
            "document.querySelector('.st-key-selection "
            "[data-testid^=stBidiComponent]').shadowRoot.querySelector('.body')"
        )
        for number in range(9):
            left, right = (0.05, 0.5 + number / 40) if number % 2 else (0.5 + number / 40, 0.95)
            user.page.evaluate(_STOPWATCH, f"{tiles}.textContent")
            user.drag([at(left, 0.15), at(right, 0.15), at(right, 0.95), at(left, 0.95)])
            times.append(_waited(user.page))
            user.settle()
    yield summary("From a lasso around up to half of 100,000 points to its grid", times)
