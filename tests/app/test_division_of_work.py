"""The app lays out and calls. These watch the pages while they run."""

import sys
import threading
from pathlib import Path

import fsl_app
from fsl_app.navigation import PAGES
from fsl_core.reports.report import compose_report
from fsl_core.studies.compare.compare import run_comparison
from fsl_core.studies.diagnose.run import run_diagnosis
from fsl_core.training.train import Training
from fsl_core.workspace.jobs import jobs

APP = str(Path(fsl_app.__file__).parent)
LONG_WORK = {
    function.__code__ for function in (run_comparison, run_diagnosis, compose_report, Training.run, Training.estimate)
}
NUMERICAL = ("torch", "scipy", "sklearn", "umap", "numpy.linalg", "numpy.random")
ARITHMETIC = {"mean", "std", "var", "sum", "dot", "argmin", "argmax", "argsort", "median", "quantile"}


def computes(frame, event, argument):
    """The name of what is being called, if that is long work, or arithmetic straight from the app's code."""
    if event == "call":
        if frame.f_code in LONG_WORK:
            return frame.f_code.co_name
        caller, module, name = frame.f_back, frame.f_globals.get("__name__", ""), frame.f_code.co_name
    else:
        caller, name = frame, getattr(argument, "__name__", "")
        module = getattr(argument, "__module__", None) or type(getattr(argument, "__self__", None)).__module__
    arithmetic = module.startswith(NUMERICAL) or (module.startswith("numpy") and name in ARITHMETIC)
    return f"{module}.{name}" if arithmetic and caller and caller.f_code.co_filename.startswith(APP) else None


def watched(work):
    found = set()

    def profile(frame, event, argument):
        if event in ("call", "c_call") and (name := computes(frame, event, argument)):
            found.add(name)

    threading.setprofile(profile)
    sys.setprofile(profile)
    try:
        work()
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    return found


def test_the_app_leaves_computing_to_the_core(open_tab, trained, monkeypatch):
    user = open_tab(trained["data"], where=[f"label={name}" for name in "abcd"])
    user.visit("Episode").press("Start from a random episode")
    monkeypatch.setattr("fsl_core.workspace.jobs.launch_worker", lambda *_: None)

    def use_every_page():
        user.pick("answers", user.parts["answers"]["queries"][0]["row"])
        for page in PAGES:
            user.visit(page)
        user.press("Write the report")

    assert watched(use_every_page) == set()
    assert all(jobs(kind, user.tab.settings) for kind in ("compare", "diagnose", "estimate", "report"))


def test_the_watch_sees_a_page_that_computes():
    page = compile("import numpy; numpy.ones(3).mean(); numpy.linalg.norm([1])", f"{APP}/pages/bad.py", "exec")
    assert {name.rpartition(".")[2] for name in watched(lambda: exec(page, {}))} >= {"mean", "norm"}
