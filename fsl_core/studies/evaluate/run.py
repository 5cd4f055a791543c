"""Score a saved classifier on labelled data: in all, by a labelling, and against another classifier."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
from msgspec.structs import asdict, replace

from fsl_core.base.errors import TooLittleData, UserError, listing
from fsl_core.base.notices import Notice, Remedy, info, warning
from fsl_core.base.progress import Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.classifier.info import ModelInfo
from fsl_core.classifier.inputs import reading_notices
from fsl_core.classifier.model import Model
from fsl_core.classifier.scoring.score import Answers, shared_classes
from fsl_core.classifier.scoring.unseen import REASONS, Unseen, unseen_by
from fsl_core.data.dataset import Dataset
from fsl_core.data.label_sources import picked
from fsl_core.specs.request import EvaluationSpec
from fsl_core.studies.evaluate.evaluation import Difference, Evaluation, Slice
from fsl_core.validation.confounds.confound import notices_of
from fsl_core.validation.exact_intervals import Gain, exact_accuracy, paired_difference
from fsl_core.validation.leaks.given import given_groups
from fsl_core.validation.sample import rows_by_class

NO_VALUE = "(no value)"
_ALONE = Remedy("Evaluate it by itself", {"against": False})


def filled_evaluation(
    dataset: Dataset, spec: EvaluationSpec, model: ModelInfo, earlier: ModelInfo | None
) -> EvaluationSpec:
    """The spec with its labellings named in full, once they are known to suit the data and the classifiers."""
    label = dataset.column(spec.label)
    fitted_on = model.label or ""
    if spec.label is None and fitted_on in dataset.labels and shared_classes(model, dataset, fitted_on):
        label = fitted_on
    elif spec.label is None:  # the labelling with most of its classes that a model had no part in
        columns = [
            label,
            *(name for name in dataset.labels if not (dataset.guessed(name) | picked(dataset, name)).any()),
        ]
        label = max(columns, key=lambda column: shared_classes(model, dataset, column))
    for whose, one in (("The classifier", model), ("The classifier to compare with", earlier)):
        if one and not shared_classes(one, dataset, label):
            raise TooLittleData(
                f"{whose} has the classes {listing(one.classes)}, and '{label}' has none of them, but "
                f"{listing(dataset.counts(label)) or 'no labels'}. Give the classes the same names.",
                Remedy("Or choose another labelling", {"label": None}) if one is model else _ALONE,
            )
    if earlier and _by_verdicts(model, earlier) and _goods(model) != _goods(earlier):
        raise UserError("A classifier of good images alone is compared only with one that passes the same.", _ALONE)
    given_groups(dataset, label, spec.group)
    return replace(spec, label=label, by=dataset.column(spec.by) if spec.by else None)


def run_evaluation(
    dataset: Dataset,
    spec: EvaluationSpec,
    model: Model,
    earlier: Model | None,
    settings: Settings,
    progress: Progress = silent,
) -> Evaluation:
    """Evaluate `model`. With an `earlier` one, all figures are on the objects that neither has learned from."""
    spec = filled_evaluation(dataset, spec, model.info, earlier.info if earlier else None)
    assert spec.label
    models = [(model, spec.encoder)]
    if earlier:
        models.append((earlier, moved_encoder(spec, model.info, earlier.info)))
    unseen = unseen_by(models, dataset, spec.label, spec.group, settings, progress)
    if (plan := unseen.plan) is None:
        raise _nothing_left(unseen)
    tested, as_verdicts = dataset.take(dataset.rows(plan.ids)), _by_verdicts(*(one.info for one, _ in models))

    def asked(one: Model, encoder: str | None) -> Answers:
        predictions = one.predict_in_chunks(tested, encoder, False, settings, progress)
        return Answers.of(one.info, predictions, dataset, plan, as_verdicts)

    answers, before = asked(*models[0]), asked(*models[1]) if earlier else None
    classes = tuple(dict.fromkeys([*answers.learned, *(before.learned if before else ())]))
    if (score := answers.score(unseen, classes)) is None:
        raise _nothing_left(unseen, *answers.class_notices(classes))

    rows = np.flatnonzero(answers.plan.is_of(classes))
    notices = [*reading_notices(model.info, dataset), *unseen.notices, *answers.class_notices(classes)]
    notices += [*(_unequal_classes(answers, before, rows) if before else ()), *notices_of(plan.confounds)]
    if spec.label != model.info.label:
        notices.insert(0, info("other-labelling", f"The true classes are those of '{spec.label}'."))
    left_out = unseen.left_out | {"other_classes": tuple(np.delete(plan.ids, rows))}
    return Evaluation(
        **asdict(score),
        answers=_ids_by_cell(answers),
        slices=_slices(answers, before, rows, tested.labels[spec.by]) if spec.by else {},
        difference=_difference(answers, before, rows, unseen, classes) if before else None,
        left_out_ids={reason: ids for reason, ids in left_out.items() if ids},
        notes=tuple(dict.fromkeys(notices)),
        settings=spec,
        data=dataset.title,
        encoders=tuple(model.info.encoder_names(spec.encoder)),
        class_order=(*model.info.class_order, *model.classes),
    )


def moved_encoder(spec: EvaluationSpec, model: ModelInfo, earlier: ModelInfo) -> str | None:
    """Where the earlier classifier's encoder is, if it is the one that has moved."""
    mine, theirs = ([encoder.identity for encoder in one.encoders] for one in (model, earlier))
    return spec.encoder if mine == theirs else None


def _by_verdicts(*models: ModelInfo) -> bool:
    """Whether one of them knows good images alone, and so can only pass or fail."""
    return any(len(model.classes) == 1 for model in models)


def _goods(model: ModelInfo) -> tuple[str, ...]:
    return model.defects.goods if model.defects else ()


def _nothing_left(unseen: Unseen, *notices: Notice) -> UserError:
    counts = [f"{REASONS[reason]} ({len(ids):,})" for reason, ids in unseen.left_out.items()]
    reasons = [f"Left out: {'; '.join(counts)}."] * bool(counts) + [notice.text for notice in notices[:1]]
    remedies = [remedy for notice in unseen.notices for remedy in notice.remedies]
    text = f"No labelled image is left to test on. {' '.join(reasons)} Label images of new objects."
    return TooLittleData(text, *remedies, code="nothing-to-test")


def _ids_by_cell(answers: Answers) -> dict[str, dict[str, tuple[str, ...]]]:
    cells: dict[str, dict[str, list[str]]] = {name: defaultdict(list) for name in answers.plan.classes}
    truth = answers.truth
    for row in np.argsort(-answers.table["confidence"].to_numpy(dtype=float), kind="stable"):
        cells[truth[row]][answers.predicted[row]].append(answers.plan.ids[row])
    return {true: {name: tuple(ids) for name, ids in sorted(row.items())} for true, row in cells.items()}


def _gain(answers: Answers, before: Answers, rows: np.ndarray) -> Gain:
    return Gain(*paired_difference(answers.plan, rows, answers.right[rows].astype(float) - before.right[rows]))


def _difference(
    answers: Answers, before: Answers, rows: np.ndarray, unseen: Unseen, classes: Collection[str]
) -> Difference:
    gain, score, ids = _gain(answers, before, rows), before.score(unseen, classes), answers.plan.ids
    assert score
    fixed, broken = ids[answers.right & ~before.right], ids[before.right & ~answers.right]
    return Difference(gain.value, gain.ci95, score, tuple(fixed), tuple(broken))


def _slices(answers: Answers, before: Answers | None, rows: np.ndarray, values: np.ndarray) -> dict[str, Slice]:
    """The figures for each of the `values` [item] among the `rows` that are scored."""
    plan, slices = answers.plan, {}
    names, codes = np.unique(values[rows], return_inverse=True)
    scored = np.unique(plan.codes[rows])
    for name, members in zip(names, rows_by_class(codes, len(names)), strict=True):
        here = rows[members]
        accuracy, ci95 = exact_accuracy(plan, here, answers.right[here])
        lacks = tuple(plan.classes[code] for code in np.setdiff1d(scored, plan.codes[here]))
        gain = _gain(answers, before, here) if before else None
        slices[name or NO_VALUE] = Slice(accuracy, ci95, len(here), len(np.unique(plan.groups[here])), lacks, gain)
    return dict(sorted(slices.items(), key=lambda item: item[1].accuracy))


def _unequal_classes(answers: Answers, before: Answers, rows: np.ndarray) -> list[Notice]:
    """A warning of the tested classes that only one of the two has learned."""
    plan = answers.plan
    if not (alone := [name for name in plan.classes if (name in answers.learned) != (name in before.learned)]):
        return []
    names = listing((f"'{name}'" for name in alone), 5)
    text = f"Only one of the two classifiers has learned {names}, so the other is wrong on every such image."
    if len(shared := rows[~plan.is_of(alone)[rows]]):
        text += f" On the classes that both have, the difference is {_gain(answers, before, shared).points} points."
    return [warning("unequal-classes", text)]
