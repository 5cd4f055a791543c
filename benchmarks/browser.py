"""What a user waits for, from real mouse input until the page shows the answer. Chromium shares the same cores."""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

from benchmarks.measuring import Rows, command, scratch
from tests.browser.driver import FLAGS, User, fewshot_app, find_chromium, served

_BARE_APP = "import streamlit as st\nst.text_input('Folder or file')\nst.button('Start the demo')\n"
# `served` waits for a printed address.
_STREAMLIT = (
    "import sys; print(f'http://127.0.0.1:{sys.argv[-1]}/?token=none', flush=True); "
    "from streamlit.web.cli import main; main()"
)


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)


def summary(title: str, times: list[float]) -> tuple[str, str, str, str]:
    return title, "", f"{statistics.median(times):.2f} s", f"median of {len(times)}; slowest {max(times):.2f} s"


def bare_app(code: str) -> list[str]:
    """The command for `served` that runs a Streamlit script, with none of the app's code."""
    (script := scratch("bare.py")).write_text(code)
    options = ["--server.headless=true", "--server.address=127.0.0.1", "--logger.hideWelcomeMessage=true"]
    options += ["--browser.gatherUsageStats=false", "--runner.postScriptGC=false", "--server.port"]
    return [sys.executable, "-c", _STREAMLIT, "run", str(script), *options]


def _seconds_until(browser: Browser, command: list[str], path: str, ready: Callable[[User], None]) -> float:
    """From a server's launch until its page is ready in a new tab."""
    page, began = browser.new_page(), time.perf_counter()
    with served(command=command) as url:
        ready(User(page, url + path))
        took = time.perf_counter() - began
    page.close()
    return took


def _sees_form(user: User) -> None:
    user.page.get_by_label("Folder or file", exact=True).and_(user.page.locator("input")).wait_for()
    user.see("Start the demo")


def _sees_map(user: User) -> None:
    user.see("UMAP keeps")
    user.page.locator(".legend > *").first.wait_for()


def start() -> Rows:
    yield summary("`fewshot --help`", [command("--help")[0] for _ in range(5)])
    with chromium() as browser:
        commands = [bare_app(_BARE_APP), fewshot_app()]
        rounds = [[_seconds_until(browser, own, "", _sees_form) for own in commands] for _ in range(7)]
        baseline, ours = map(statistics.median, zip(*rounds, strict=True))
        title = "From the start to the first screen, against a bare Streamlit app"
        yield title, f"{baseline:.2f} s", f"{ours:.2f} s", f"{ours / baseline:.2f} times the baseline"
        first, *later = (_seconds_until(browser, fewshot_app(), "/explore", _sees_map) for _ in range(4))
    yield "First start to the map: render the demo, encode it and fit UMAP", "", f"{first:.0f} s", ""
    yield summary("A later start, until the map is drawn", later)
