"""The way from a spec to its kind. A kind's module is imported when it is first used."""

from importlib import import_module
from typing import Any

from fsl_core.base.progress import Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.reports.requests import Kind, Request
from fsl_core.specs.request import Spec, kind_name


def kind_named(name: str) -> type[Kind]:
    """Import the kind of this name: "compare" gives `CompareKind`, from kinds/compare.py."""
    return getattr(import_module(f"fsl_core.reports.kinds.{name}"), f"{name.title()}Kind")


def resolve(dataset: Dataset, spec: Spec, settings: Settings) -> Request:
    """Fill in what the spec leaves out, and look up the content of all that it names. Nothing is encoded or run."""
    return kind_named(kind_name(spec))(dataset, spec, settings).request()


def run(dataset: Dataset, spec: Spec, settings: Settings, progress: Progress = silent, **options: Any) -> Any:
    """The spec's result, computed in this process. `options` are the further fields of its kind."""
    return kind_named(kind_name(spec))(dataset, spec, settings, progress, **options).run()
