"""What a user waits for, from real mouse input until the page shows the answer. Chromium shares the same cores."""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

from benchmarks.measuring import Rows, command
from tests.browser.driver import FLAGS, User, find_chromium, served


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)


def summary(title: str, times: list[float]) -> tuple[str, str, str, str]:
    return title, "", f"{statistics.median(times):.2f} s", f"median of {len(times)}; slowest {max(times):.2f} s"


def start() -> Rows:
    yield summary("`fewshot --help`", [command("--help")[0] for _ in range(5)])
    times = []
    with chromium() as browser:
        for _ in range(4):
            page, began = browser.new_page(), time.perf_counter()
            with served() as url:
                User(page, f"{url}/explore").see("UMAP keeps")
                page.locator(".legend > *").first.wait_for()
                times.append(time.perf_counter() - began)
            page.close()
    yield "First start of the app: render the demo, encode it and fit UMAP", "", f"{times[0]:.0f} s", ""
    yield summary("A later start, until the map is drawn", times[1:])
