"""The classifier's accuracy on the data's own test split."""

import numpy as np
from msgspec.structs import replace

from fsl_core.base.notices import Notice, info, warning
from fsl_core.base.progress import Progress
from fsl_core.base.settings import Settings
from fsl_core.classifier.model import Model
from fsl_core.classifier.scoring.score import Score, score_predictions, without_precisions
from fsl_core.data.dataset import Dataset
from fsl_core.validation.plan import TrialPlan
from fsl_core.validation.sample import MOST_LABELLED, capped_rows, rows_by_class
from fsl_core.validation.split import in_test_split


def score_on_test_split(
    model: Model, dataset: Dataset, training: TrialPlan, settings: Settings, progress: Progress
) -> tuple[Score | None, list[Notice]]:
    """The figures of a model that was fitted on `training`, if the whole `dataset` has a test split that gives any."""
    if training.label not in dataset.labels:
        return None, []
    names, codes = dataset.codes(training.label)
    codes = np.where(in_test_split(dataset, training.label), codes, -1)
    if not (labelled := int((codes >= 0).sum())):
        return None, []
    generator = np.random.default_rng(training.seed)
    rows = capped_rows(rows_by_class(codes, len(names)), MOST_LABELLED, generator, least_each=1)
    predictions = model.predict_in_chunks(dataset.take(rows), None, False, settings, progress)
    with_taught = dataset.take(np.union1d(rows, dataset.rows(training.unlabelled)))
    score, notices = score_predictions(model, predictions, with_taught, None, settings, progress, group=training.group)
    if len(rows) < labelled:
        notices.append(info("test-sampled", f"The test figure uses {len(rows):,} of the {labelled:,} test images."))
        score = score and without_precisions(score)
    if score is None or len(score.classes) < 2:
        text = "The test split has new objects of under two classes, and no figure."
        return None, [*notices, warning("no-test-left", text)]
    return replace(score, left_out=labelled - score.images), notices
