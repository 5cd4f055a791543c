"""The app lays out and calls. These watch the pages while they run."""

import sys
import threading
import traceback
from pathlib import Path

import pytest

import fsl_app
from fsl_app.shell import PAGES
from fsl_core import open_data
from fsl_core.reports.registry import run
from fsl_core.reports.report import compose_report
from fsl_core.specs.request import FitSpec
from fsl_core.studies.compare.compare import run_comparison
from fsl_core.studies.diagnose.run import run_diagnosis
from fsl_core.training.train import Training
from fsl_core.workspace import suggestions
from fsl_core.workspace.jobs import jobs
from fsl_core.workspace.library import saved_models
from fsl_core.workspace.worker import Worker

APP = str(Path(fsl_app.__file__).parent)
LONG_WORK = {
    function.__code__ for function in (run_comparison, run_diagnosis, compose_report, Training.run, Training.estimate)
}
FITS_AND_SEARCHES = ("fsl_core.classifier.fitting", "fsl_core.classifier.suggest", "fsl_core.validation.leaks.check")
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


def fits_or_searches(frame, event, argument):
    """The module that is being called, if it fits or searches, and the workspace's help with labelling did not call."""
    module = frame.f_globals.get("__name__", "")
    if event != "call" or module not in FITS_AND_SEARCHES:
        return None
    callers = {caller.f_globals.get("__name__") for caller, _ in traceback.walk_stack(frame)}
    return None if suggestions.__name__ in callers else module


def watched(work, judge=computes):
    found = set()

    def profile(frame, event, argument):
        if event in ("call", "c_call") and (name := judge(frame, event, argument)):
            found.add(name)

    threading.setprofile(profile)
    sys.setprofile(profile)
    try:
        work()
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    return found


@pytest.mark.long
def test_the_app_leaves_computing_to_the_core(open_tab, trained, monkeypatch):
    user = open_tab(trained["data"], where=[f"label={name}" for name in "abcd"])
    user.visit("Episode").press("Start from a random episode")
    monkeypatch.setattr("fsl_core.workspace.jobs.launch_worker", lambda *_: None)

    def use_every_page():
        user.set("segmented_control", "View", "Why this query")
        user.pick("answers", user.parts["answers"]["queries"][0]["row"])
        for page in PAGES:
            user.visit(page)
        user.press("Write the report")

    assert watched(use_every_page) == set()
    assert all(jobs(kind, user.tab.settings) for kind in ("compare", "diagnose", "estimate", "report"))


def test_classify_and_label_fit_and_search_nothing_themselves(open_tab, photos, monkeypatch):
    (photos / "metadata.csv").write_text("file_name,kind\ncat/cat00.png,a\ndog/dog00.png,b\n")
    user = open_tab(photos).visit("Classify")
    user.tab.work.task = "kind"
    monkeypatch.setattr("fsl_core.workspace.jobs.launch_worker", lambda *_: None)

    def use_both_pages():
        user.run().press("Save the classifier")
        assert len(user.visit("Label").press("Next batch").tiles("label-grid")) == 20
        user.tab.work.label.view = "Predictions"
        assert "Export with predictions" in user.run().files

    assert watched(use_both_pages, fits_or_searches) == set()
    assert jobs("fit", user.tab.settings)
    spec = FitSpec("kind", encoder="pixels")
    assert watched(lambda: run(open_data(photos), spec, user.tab.settings), fits_or_searches)


def test_a_fit_is_saved_once_even_after_a_refresh(open_tab, photos, monkeypatch):
    monkeypatch.setattr("fsl_core.workspace.jobs.launch_worker", lambda *_: None)
    user = open_tab(photos).visit("Classify").set("text_input", "Name", "pets").press("Save the classifier")
    settings = user.tab.settings
    assert saved_models(settings) == {}
    Worker(*jobs("fit", settings), settings).run()
    again = open_tab(session=user.tab.session.name).visit("Classify").run()
    assert (list(saved_models(settings)), again.tab.work.classify.model) == (["pets"], "pets")


def test_a_fit_that_is_refused_says_why_once(open_tab, photos):
    user = open_tab(photos, where=["label=cat"]).visit("Classify").press("Save the classifier")
    assert "two classes" in user.text("info")
    assert "two classes" not in user.run().text("info", "error")


def test_the_watch_sees_a_page_that_computes():
    page = compile("import numpy; numpy.ones(3).mean(); numpy.linalg.norm([1])", f"{APP}/pages/bad.py", "exec")
    assert {name.rpartition(".")[2] for name in watched(lambda: exec(page, {}))} >= {"mean", "norm"}
