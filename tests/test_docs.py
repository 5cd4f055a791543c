import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import typer.main
from scipy.spatial.distance import cdist

from fsl_core import FewShotClassifier, methods
from fsl_core.base.formats import VERSIONS
from fsl_core.cli import cli
from fsl_core.methods import registry
from tests.helpers import blobs, write_photos

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "checkpoints/README.md",
    *sorted((ROOT / "docs").glob("*.md")),
]


def text(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_python_examples_run(tmp_path, monkeypatch, fewshot):
    write_photos(tmp_path / "photos", classes=("cat", "dog", "eel", "fox", "gnu"))
    monkeypatch.setattr(registry, "_METHODS", dict(registry._METHODS))
    monkeypatch.chdir(tmp_path)
    fewshot("fit", "photos", "--encoder", "pixels", "--out", "model.safetensors")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", text("python.md"), re.DOTALL):
        exec(example, names)
    assert names["model"].score(names["vectors"], names["labels"]) == 1
    assert [result.method for result in names["mine"].results] == ["protonet", "median"]
    assert len({result.accuracy for result in names["full"].results}) == 1
    assert list(names["predictions"]["prediction"]) == list(names["labels"])


def test_a_method_is_added_in_one_file_as_the_manual_says(tmp_path, monkeypatch):
    (sample,) = re.findall(r"```python\n(.*?)```", text("architecture.md"), re.DOTALL)
    (tmp_path / "medoid.py").write_text(sample, encoding="utf-8")
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
    monkeypatch.setattr(registry, "_METHODS", registry._built_in())
    vectors, labels = (values[3:] for values in blobs(each=8))
    classes = [vectors[labels == name] for name in np.unique(labels)]
    medoids = [own[(cdist(own, own) ** 3).sum(1).argmin()] for own in classes]
    found = FewShotClassifier("medoid:power=3").fit(vectors, labels).distances(vectors + 1)
    np.testing.assert_allclose(found, cdist(vectors + 1, medoids), rtol=1e-5)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)]+)\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"](docs/{page.name}) |" not in readme] == []


def flags(command):
    own = {flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")}
    return own.union(*map(flags, getattr(command, "commands", {}).values()))


def test_every_flag_method_and_format_is_in_the_manual():
    assert flags(typer.main.get_command(cli)) - set(re.findall(r"--[a-z-]+", text("cli.md"))) == set()
    assert [name for name in registry.BUILT_IN if f"`{name}`" not in text("methods.md")] == []
    assert [
        kind for kind, version in VERSIONS.items() if f"| `fewshot-{kind}` | {version} |" not in text("formats.md")
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_example_commands_parse(page):
    lines = re.findall(r"^fewshot (.*)", page.read_text(encoding="utf-8").replace("\\\n", " "), re.MULTILINE)
    for line in lines:
        command, words = typer.main.get_command(cli), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(line, words)  # which raises on an unknown flag or a missing argument
