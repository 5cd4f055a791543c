"""What a user waits for on the map, from real mouse input until the page shows the answer."""

import io
import statistics
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.browser import bare_app, chromium, summary
from benchmarks.measuring import Rows, clustered, real, scratch
from fsl_core import embed, open_data
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.validation.episodes.building import random_episode
from fsl_core.validation.episodes.built import BuiltEpisode
from fsl_core.validation.plan import TrialPlan
from fsl_core.workspace.sessions import Session
from tests.browser.driver import User, served

_POINTS = 100_000
# Starts a clock at the next release of the mouse. For each expression, it stops one frame after that has changed.
_STOPWATCH = """expressions => {
    const before = expressions.map(expression => eval(expression))
    window.waited = new Promise(started => addEventListener("pointerup", started, {once: true, capture: true}))
        .then(({timeStamp}) => Promise.all(expressions.map((expression, number) => new Promise(done => {
            const look = () => eval(expression) !== before[number]
                ? requestAnimationFrame(() => done((performance.now() - timeStamp) / 1000)) : setTimeout(look, 5)
            setTimeout(look)
        }))))
}"""
# Records the time between frames, until `window.frames_seen` is taken away.
_FRAME_CLOCK = """() => {
    const seen = (window.frames_seen = [])
    const tick = () => (seen.push(performance.now()), window.frames_seen === seen && requestAnimationFrame(tick))
    requestAnimationFrame(tick)
}"""
_BARE_FRAGMENTS = """
import plotly.graph_objects as go
import streamlit as st

@st.fragment
def part():
    st.button("Press")
    count = st.session_state["count"] = st.session_state.get("count", 0) + 1
    if "chart" in st.query_params:
        st.plotly_chart(go.Figure(go.Bar(y=[count, 2, 3, 4, 5], text=[count] * 5)), key="chart")
    else:
        st.markdown(f"`{count}`")

part()
"""


def _shadow(key: str) -> str:
    """The expression for the inside of a JavaScript part."""
    return f"document.querySelector('.st-key-{key} [data-testid^=stBidiComponent]').shadowRoot"


def _waits(user: User, act: Callable[[], object], *expressions: str) -> list[float]:
    """The seconds from the end of the action until each expression has another value."""
    user.page.evaluate(_STOPWATCH, expressions)
    act()
    waited = user.page.evaluate("Promise.race([window.waited, new Promise(late => setTimeout(late, 30000))])")
    assert waited, "the page did not answer"
    user.settle()
    return waited


def _session_on(dataset: Dataset) -> Session:
    """A session that opens on the data's PCA map, so that no UMAP is fitted meanwhile."""
    session = Session(Settings.from_environment())
    session.open_data(dataset.spec)
    session.work.map.projection = "pca"
    return session


def click() -> Rows:
    """Each click adds an image that the episode has not had, so nothing about it is cached."""
    dataset = embed(open_data(real("pacs-sample.zip"), where=["label=dog", "label=horse"])).dataset
    episode = random_episode(TrialPlan.of_labels(dataset, "label"), 2, 10, 100, 0)
    session = _session_on(dataset)
    session.work.task, session.work.episode.built = "label", BuiltEpisode(episode)
    session.save()
    # Where the five accuracies stay the same, the clock runs until the page is idle and its trays have changed.
    is_idle = "document.querySelector('[data-test-script-state=notRunning]')"
    trays = f"{is_idle} ? (window.trays = {_shadow('trays')}.querySelector('.body').textContent) : window.trays"
    results = f"document.querySelector('[class*=st-key-banner-]').textContent + ({trays})"
    ring = f"{_shadow('episode-map')}.querySelector('.map').map.clicked.length"
    shown = {"": "code", "?chart": ".bartext"}
    rounds = []
    with served() as url, served(command=bare_app(_BARE_FRAGMENTS)) as bare_url, chromium() as browser:
        user = User(browser.new_page(), f"{url}/episode")
        user.map_ready("PCA")
        bare = {selector: User(browser.new_page(), f"{bare_url}/{query}") for query, selector in shown.items()}
        for selector, other in bare.items():
            other.page.locator(selector).first.wait_for()
        spots = user.spots()
        for row in np.flatnonzero(~np.isin(dataset.ids, list(episode.classes_by_id))).tolist():
            user.page.mouse.move(*spots[row])
            user.page.wait_for_timeout(300)
            times = _waits(user, partial(user.page.mouse.click, *spots[row]), results, ring)
            for selector, other in bare.items():
                press = other.page.get_by_role("button", name="Press").click
                times += _waits(other, press, f"document.querySelector('{selector}')?.textContent")
            rounds.append(times)
    ours, marked, plain, charted = map(statistics.median, zip(*rounds, strict=True))
    title = "From a click that adds a support image to five new results"
    for against, baseline in (("a bare fragment", plain), ("one with a Plotly chart", charted)):
        yield (
            f"{title}, against {against}",
            f"{baseline:.2f} s",
            f"{ours:.2f} s",
            f"{ours / baseline:.1f} times as long",
        )
    yield "From the click until its point is marked", "", f"{1000 * marked:.0f} ms", f"median of {len(rounds)}"


def _places_on_map(user: User) -> Callable[[float, float], tuple[float, float]]:
    """Wait for the map. Returns a function from shares of its width and height to a place on the page."""
    user.page.set_default_timeout(600_000)
    user.map_ready("PCA")
    box = user.page.locator(".overlay").bounding_box()
    return lambda x, y: (box["x"] + x * box["width"], box["y"] + y * box["height"])


def lasso() -> Rows:
    _session_on(open_data(clustered(_POINTS, 20))).save()
    times, tiles = [], f"{_shadow('selection')}.querySelector('.body').textContent"
    with served() as url, chromium() as browser:
        user = User(browser.new_page(), f"{url}/explore")
        at = _places_on_map(user)
        for number in range(9):
            left, right = (0.05, 0.5 + number / 40) if number % 2 else (0.5 + number / 80, 0.95)
            corners = [at(left, 0.15), at(right, 0.15), at(right, 0.95), at(left, 0.95)]
            times += _waits(user, partial(user.drag, corners), tiles)
    yield summary(f"From a lasso around about half of {_POINTS:,} points to its grid", times)


def _tiny_images(count: int) -> Path:
    """An archive of noisy images of 8 × 8 pixels, in ten classes of different colours."""
    generator = np.random.default_rng(0)
    colours = generator.uniform(50, 205, (10, 3))
    with zipfile.ZipFile(path := scratch("tiny.zip"), "w") as archive:
        for number in range(count):
            pixels = colours[number % 10] + generator.normal(0, 15, 3) + generator.normal(0, 20, (8, 8, 3))
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "BMP")
            archive.writestr(f"class{number % 10}/{number}.bmp", file.getvalue())
    return path


def _frame_times(user: User, title: str, act: Callable[[], object]) -> tuple[str, str, str, str]:
    user.page.evaluate(_FRAME_CLOCK)
    act()
    seen = user.page.evaluate("() => { const seen = window.frames_seen; window.frames_seen = null; return seen }")
    median, high = np.percentile(np.diff(seen), [50, 95])
    images = user.page.locator(".map").evaluate("root => root.map.panes[0].tiles.length")
    assert images, "the map shows no images"
    result = f"median of {len(seen) - 1} frames; 95th percentile {high:.0f} ms"
    return f"A frame of {_POINTS:,} points with images on, {title}", "", f"{median:.0f} ms", result


def panning() -> Rows:
    """Without a GPU, Chromium emulates WebGL on the same cores. A screen of 60 Hz allows no less than 17 ms."""
    _session_on(embed(open_data(_tiny_images(_POINTS)), "pixels").dataset).save()
    with served("--encoder", "pixels") as url, chromium() as browser:
        user = User(browser.new_page(viewport={"width": 1280, "height": 800}), f"{url}/explore")
        at = _places_on_map(user)
        user.press("Images")
        user.press("Pan")

        def pan() -> None:
            turns = np.linspace(0, 4 * np.pi, 50)
            user.drag([at(0.3 + 0.2 * np.cos(turn), 0.5 + 0.3 * np.sin(turn)) for turn in turns])

        def zoom() -> None:
            dense = user.page.locator(".map").evaluate("({map}) => map.panes[0].toScreen(0)")
            user.page.mouse.move(*np.add(at(0, 0), dense))
            for step in [-30] * 60 + [30] * 60:
                user.page.mouse.wheel(0, step)
                user.page.evaluate("new Promise(requestAnimationFrame)")

        yield _frame_times(user, "while it is dragged", pan)
        yield _frame_times(user, "while the wheel zooms in and out", zoom)
