"""Run by .ci/check-wheel with an installed copy: it is whole, and it works away from the checkout."""

import importlib.util
import json
import runpy
import subprocess
import sys
from importlib.metadata import files
from pathlib import Path

import nbclient
import nbformat
from playwright.sync_api import sync_playwright

import fsl_core

root, fewshot = Path(__file__).parents[1], Path(sys.executable).with_name("fewshot")
assert Path(fsl_core.__file__).is_relative_to(sys.prefix)
assert importlib.util.find_spec("app") is None

sources = [
    path.relative_to(top)
    for top, name in ((root, "fsl_core"), (root / "app", "fsl_app"))
    for path in (top / name).rglob("*.*")
]
missing = {path.as_posix() for path in sources if path.suffix != ".pyc"} - set(map(str, files("fewshot-explorer")))
assert not missing, missing


def run(command):
    return json.loads(subprocess.check_output([fewshot, *command.split(), "--json"]))


answer = run("compare demo --where fruit=tomato")
accuracy = {result["method"]: result["accuracy"] for result in answer["results"]}
assert accuracy["tfh"] > 0.6, answer

answer = run("assess demo --encoder pixels --out model.safetensors")
assert answer["ci95"][0] <= answer["accuracy"] <= answer["ci95"][1], answer

run("predict model.safetensors demo --out predictions.csv")
assert len(Path("predictions.csv").read_bytes().splitlines()) == 1 + 600

run("export model.safetensors --out model.onnx")
assert Path("model.onnx").stat().st_size and Path("classify_model.py").stat().st_size

for path in sorted((root / "examples").glob("*.ipynb")):
    notebook = nbclient.execute(nbformat.read(path, as_version=4), timeout=600, kernel_name="python3")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = {kind for output in outputs for kind, content in output.get("data", {}).items() if content}
    assert {"image/png", "text/html"} <= shown, (path.name, shown)
    assert not [output for output in outputs if output.get("name") == "stderr"], path.name
    nbformat.write(notebook, path.name)

driver = runpy.run_path(str(root / "tests/browser/driver.py"))
with (
    driver["served"](command=[fewshot, "app", "--encoder", "pixels", "--no-browser", "--port"]) as url,
    sync_playwright() as playwright,
):
    user = driver["User"](
        playwright.chromium.launch(executable_path=driver["find_chromium"](), args=driver["FLAGS"]).new_page(),
        f"{url}/explore",
    )
    user.map_ready()
    assert len(user.spots()) == 600
    user.check_clean()
print(f"The installed copy runs the commands, the notebooks and the app. On the demo tfh scores {accuracy['tfh']:.1%}.")
