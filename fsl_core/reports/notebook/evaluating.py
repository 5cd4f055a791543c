"""The public `evaluate`."""

import os

from fsl_core.base.progress import Progress, shown
from fsl_core.base.schema import validated
from fsl_core.base.settings import Settings
from fsl_core.classifier.inputs import data_to_classify
from fsl_core.classifier.model import Model, load_model
from fsl_core.reports.notebook.result import Result
from fsl_core.specs.request import EvaluationSpec
from fsl_core.studies.evaluate.evaluation import Evaluation
from fsl_core.studies.evaluate.run import run_evaluation

Classifier = Model | str | os.PathLike[str]


def evaluate(
    model: Classifier,
    dataset: object,
    *,
    label: str | None = None,
    by: str | None = None,
    against: Classifier | None = None,
    group: str | None = None,
    encoder: str | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Result[Evaluation]:
    """Score a classifier, or its file, on the labelled objects of `dataset` that it has not learned from.

    `dataset` is what `open_data` gives, or a path. The keywords are the flags of `fewshot evaluate`.
    """
    classifier, earlier = _loaded(model), None if against is None else _loaded(against)
    paths = {"model": _path(model) or "", "against": _path(against)}
    spec = validated(EvaluationSpec, **paths, label=label, by=by, group=group, encoder=encoder)
    with shown(progress) as report:
        data = data_to_classify(dataset, classifier.info, classifier.tensors["support"].shape[1], report)
        settings = Settings.from_environment(device)
        return Result("evaluate", run_evaluation(data, spec, classifier, earlier, settings, report))


def _loaded(model: Classifier) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def _path(model: Classifier | None) -> str | None:
    return None if model is None or isinstance(model, Model) else os.fspath(model)
