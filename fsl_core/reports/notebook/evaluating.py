"""The public `evaluate`."""

import os

from fsl_core.base.progress import Progress, shown
from fsl_core.base.schema import validated
from fsl_core.base.settings import Settings
from fsl_core.classifier.inputs import data_to_classify
from fsl_core.classifier.model import Model, load_model
from fsl_core.reports.notebook.result import Result
from fsl_core.specs.defaults import AUDIT_SIZE, PRECISION
from fsl_core.specs.request import EvaluationSpec
from fsl_core.studies.evaluate.evaluation import Evaluation
from fsl_core.studies.evaluate.run import run_evaluation
from fsl_core.studies.review.checking import AuditProgress, audit_batch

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


def audit(
    model: Classifier,
    dataset: object,
    *,
    label: str | None = None,
    size: int = AUDIT_SIZE,
    precision: float = PRECISION,
    encoder: str | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> AuditProgress:
    """A random sample of the accepted predictions `to_check`; once `dataset` has their labels, the `audit`.

    The keywords are the flags of `fewshot audit`.
    """
    classifier = _loaded(model)
    with shown(progress) as report:
        data = data_to_classify(dataset, classifier.info, classifier.tensors["support"].shape[1], report)
        table = classifier.predict_in_chunks(data, encoder, False, Settings.from_environment(device), report, precision)
    return audit_batch(classifier, data, table, label, size)


def _loaded(model: Classifier) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def _path(model: Classifier | None) -> str | None:
    return None if model is None or isinstance(model, Model) else os.fspath(model)
