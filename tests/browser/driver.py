"""Start the real app and drive it in Chromium, for the browser tests and the benchmarks."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-gpu-compositing",  # only the map needs the emulated GPU, which is slow
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # Playwright's routes do not see a page's icon
]
TOKENS = {}  # by port, as each server printed it


def find_chromium():
    names = filter(None, [os.environ.get("FEWSHOT_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"])
    return next(filter(None, map(shutil.which, names)), None)


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


@contextmanager
def offline():
    """The environment of Python processes that can contact nothing. When they have ended, none may have tried."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "contacts"
        log.touch()
        paths = filter(None, [str(Path(__file__).with_name("offline")), os.environ.get("PYTHONPATH")])
        yield os.environ | {"PYTHONPATH": os.pathsep.join(paths), "REFUSED_CONTACTS": str(log)}
        assert not log.read_text(), f"these contacts were tried:\n{log.read_text()}"


@contextmanager
def running(command, port, host="127.0.0.1", **environment):
    """The process of a server that takes its port last, once it answers."""
    with offline() as variables, tempfile.TemporaryFile("a+") as printed:
        server = subprocess.Popen([*command, str(port)], env=variables | environment, stdout=printed)
        try:
            for _ in range(2400):
                assert server.poll() is None, "the app ended"
                try:
                    urllib.request.urlopen(f"http://{host}:{port}/_stcore/health").close()
                    break
                except OSError:
                    time.sleep(0.05)
            printed.seek(0)
            (TOKENS[port],) = re.findall(rf"http://{re.escape(host)}:{port}/\?token=(\w+)", printed.read())
            yield server
        finally:
            server.kill()
            server.wait()


def fewshot_app(*arguments):
    return [sys.executable, "-m", "fsl_core.cli", "app", *map(str, arguments), "--no-browser", "--port"]


def streamlit_run(*arguments):
    main = Path(__file__).parents[2] / "app/main.py"
    return [sys.executable, "-m", "streamlit", "run", main, *arguments, "--server.headless=true", "--server.port"]


@contextmanager
def served(*arguments, command=None, port=None, **environment):
    """The address of `fewshot app ARGUMENTS`, or of another command that takes a port last."""
    port = port or free_port()
    with running(command or fewshot_app(*arguments), port, **environment):
        yield f"http://127.0.0.1:{port}"


def with_token(url):
    """The address with the token of its server, if `running` started that."""
    parts = urlsplit(url)
    token = TOKENS.get(parts.port)
    return f"{url}{'&' if parts.query else '?'}token={token}" if token else url


class User:
    """One tab, and the things that a person does in it."""

    def __init__(self, page, url, log_in=True):
        self.page, self.errors = page, []
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda error: self.errors.append(error))
        page.on("dialog", lambda dialog: (self.errors.append(dialog.message), dialog.dismiss()))
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), self._refuse)
        page.goto(with_token(url) if log_in else url)

    def _refuse(self, route):
        self.errors.append(f"the page asked for {route.request.url}")
        route.abort()

    def settle(self):
        """Wait until the script has been idle for a moment."""
        for _ in range(2):
            self.page.wait_for_timeout(200)
            self.page.locator("[data-test-script-state=notRunning]").wait_for()

    def part(self, key):
        return self.page.locator(f".st-key-{key}")

    def see(self, text):
        self.page.get_by_text(text).filter(visible=True).first.wait_for()

    def press(self, name):
        self.page.locator("button").get_by_text(name, exact=True).filter(visible=True).first.click()
        self.settle()

    def escape(self):
        self.page.keyboard.press("Escape")
        self.settle()

    def visit(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()
        self.settle()

    def choose(self, label, option):
        box = self.page.get_by_role("combobox", name=label, exact=True)
        box.click()
        box.fill(option)
        self.page.wait_for_timeout(200)
        box.press("Enter")
        self.settle()
        self.escape()

    def choose_setting(self, label, option):
        self.press("Settings")
        self.choose(label, option)
        self.escape()

    def fill(self, label, text):
        box = self.page.get_by_label(label, exact=True).and_(self.page.locator("input"))
        box.fill(str(text))
        return box

    def type(self, label, text):
        self.fill(label, text).press("Enter")
        self.settle()

    def download(self, *buttons):
        for name in buttons[:-1]:
            self.press(name)
        with self.page.expect_download() as download:
            self.press(buttons[-1])
        self.escape()
        return download.value.path()

    def map_ready(self, kind="UMAP"):
        self.see(f"{kind} keeps")
        self.page.locator(".legend > *").first.wait_for()
        self.settle()

    def use_pca(self):
        """On the Explore page: a map whose points stay where they are, without the wait for UMAP."""
        self.press("Settings")
        self.press("PCA")
        self.escape()
        self.map_ready("PCA")

    def spots(self):
        """Where each image is on the screen, by its row."""
        script = """root => {
            const {panes: [pane], rows} = root.map, box = pane.overlay.getBoundingClientRect()
            const onPage = ([x, y]) => [box.x + x, box.y + y]
            return [...rows].map((row, point) => [row, onPage(pane.toScreen(point))])
        }"""
        return dict(self.page.locator(".map").evaluate(script))

    def drag(self, corners):
        self.page.mouse.move(*corners[0])
        self.page.mouse.down()
        for corner in corners[1:]:
            self.page.mouse.move(*corner, steps=3)
        self.page.mouse.up()

    def click_chart(self, point):
        """Plotly takes a click only on a point that the mouse has rested on."""
        point.scroll_into_view_if_needed()
        box = point.bounding_box()
        self.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=2)
        self.page.locator(".hovertext").first.wait_for()
        self.page.mouse.down()
        self.page.mouse.up()

    def ids(self, key):
        tiles = self.part(key).locator(".tile")
        tiles.first.wait_for()
        return tiles.evaluate_all("tiles => tiles.map(tile => tile.title.split('\\n')[0])")

    def check_clean(self):
        assert not self.errors, [getattr(error, "stack", error) for error in self.errors]
        assert self.page.locator("link[href^=http]:not([href^='http://127.0.0.1:'])").count() == 0
        assert self.page.get_by_test_id("stException").count() == 0
        assert self.page.get_by_text("Something unexpected").count() == 0
