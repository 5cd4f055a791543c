"""What the best effort gains over the standard one, whether its claims come true, and what it costs."""

from dataclasses import replace
from itertools import product

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from benchmarks.labelled_sets import LABEL, Draw, LabelledSet, best_effort_sets, predicted
from benchmarks.measuring import Rows, command, real, scratch
from fsl_core import UserError, assess, open_data
from fsl_core.base.progress import silent
from fsl_core.base.settings import Settings
from fsl_core.classifier.fitting import fit_classifier, usable_goods
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods.blend import Blend
from fsl_core.methods.episodes import Pool
from fsl_core.specs.request import BEST, EFFORTS, STANDARD, AssessmentSpec
from fsl_core.studies.assess.planning import filled_assessment, normal_classes, read_outs
from fsl_core.studies.assess.standard import encode, plain_vectors
from fsl_core.validation.plan import TrialPlan, plan_trial

_SEEDS = range(5000, 5030)  # no setting may be chosen on these
_CLAIM_SEEDS = _SEEDS[:2]
_UNLABELLED = 10  # of a class, on odd seeds
_LEAST_DRAWS, _CLASSES_DRAWN = 8, 60  # a set of few classes gets more draws, since each says less
_LABELS = (2, 5)
_PHOTOS = 200


def _draws(own: LabelledSet, labels: int, seeds: range) -> dict[int, Draw]:
    draws = {seed: own.draw(labels, _UNLABELLED * (seed % 2), seed) for seed in seeds}
    return {seed: draw for seed, draw in draws.items() if draw}


def _gains(own: LabelledSet) -> dict[int, dict[str, float]]:
    """For each number of labels, the mean of `_accuracies`."""
    settings = Settings.from_environment()
    spec = filled_assessment(own.dataset, AssessmentSpec(LABEL, effort=BEST), settings)
    names = read_outs(own.dataset, spec, settings).values()
    encoded = [encode(own.dataset, LABEL, name, settings, silent) for name in names]
    encoded.insert(0, plain_vectors(encoded[0], silent))
    means, seeds = {}, _SEEDS[: max(_LEAST_DRAWS, _CLASSES_DRAWN // len(own.dataset.counts(LABEL)))]
    for labels in _LABELS:
        rows = [_accuracies(encoded, draw, seed) for seed, draw in _draws(own, labels, seeds).items()]
        means[labels] = _mean(rows)
    return means


def _mean(rows: list[dict[str, float]]) -> dict[str, float]:
    return {step: float(np.mean([row[step] for row in rows])) for step in rows[0]}


def _accuracies(encoded: list[Embeddings], draw: Draw, seed: int) -> dict[str, float]:
    """The classifier of `assess` without its cross-validation, with one more part of the best effort at a time."""
    plain, *given = (replace(one.only(draw.given.ids), dataset=draw.given) for one in encoded)
    test = [one.only(draw.test.ids) for one in encoded[1:]]
    plan = plan_trial(plain, LABEL, seed=seed)
    method = Blend.with_goods(usable_goods(normal_classes(draw.given, AssessmentSpec(LABEL)), plan))
    goods = [plan.classes.index(name) for name in method.normal_classes]

    def accuracy(effort: str, count: int, names: list[str]) -> float:
        renamed = replace(method, effort=effort, good=names[goods[0]] if goods else None)
        fit = fit_classifier(renamed, Embeddings.join(given[:count]), replace(plan, classes=tuple(names)), [])
        ways = fit.predictor.outputs(Pool.of(Embeddings.join(test[:count]))).logits.argmax(1).cpu().numpy()
        return 100 * balanced_accuracy_score(draw.test.labels[LABEL], np.array(plan.classes)[ways])

    unnamed = [f"c{way}" for way in range(len(plan.classes))]
    return {
        STANDARD: accuracy(STANDARD, 2, unnamed),
        "+ siglip2": accuracy(BEST, 3, unnamed),
        "+ views": accuracy(BEST, 4, unnamed),
        BEST: accuracy(BEST, 4, list(plan.classes)),
        "shuffled": accuracy(BEST, 4, _all_wrong(plan, seed)),
    }


def _all_wrong(plan: TrialPlan, seed: int) -> list[str]:
    """The classes' names in an order in which none is in its place."""
    order = np.random.default_rng(seed).permutation(len(plan.classes))
    return [plan.classes[way] for way in np.roll(order, 1)[np.argsort(order)]]


def gains() -> Rows:
    by_set = {own.name: _gains(own) for own in best_effort_sets()}
    for labels in _LABELS:
        table = {name: means[labels] for name, means in by_set.items()}
        table["mean"] = _mean(list(table.values()))
        for name, row in table.items():
            cells = [f"{step} {accuracy:.1f}" for step, accuracy in row.items()]
            result = f"{row[BEST] - row[STANDARD]:+.1f} points; shuffled {row['shuffled'] - row['+ views']:+.1f}"
            yield f"{name}, {labels} labels", cells[0], ", ".join(cells[1:]), result


def claims() -> Rows:
    """Both efforts on the same draws. One that has too few objects to assess is left out."""
    for labels in _LABELS:
        found: dict[str, list[tuple[float, ...]]] = {effort: [] for effort in EFFORTS}
        draws = (pair for own in best_effort_sets() for pair in _draws(own, labels, _CLAIM_SEEDS).items())
        for (seed, draw), effort in product(draws, EFFORTS):
            try:
                answer = assess(draw.given, label=LABEL, effort=effort, seed=seed)
            except UserError:
                continue
            predictions = predicted(answer.model, draw.test)["prediction"]
            truth = balanced_accuracy_score(draw.test.labels[LABEL], predictions)
            found[effort].append((answer.accuracy, *answer.ci95, truth, len(answer.runs)))
        for effort, rows in found.items():
            claimed, low, high, truth, passes = np.array(rows).T
            held = ((low <= truth) & (truth <= high)).sum()
            result = f"held {held} of {len(rows)}; {100 * (high - low).mean():.0f} wide; {passes.mean():.1f} passes"
            yield (
                f"{effort}, {labels} labels",
                f"{truth.mean():.1%} on new objects",
                f"{claimed.mean():.1%} claimed",
                result,
            )


def speed() -> Rows:
    """The photos are written anew at another size, so that none is in the cache."""
    waste, folder = open_data(real("trash.zip")), scratch("waste")
    for row in np.random.default_rng(0).permutation(len(waste))[:_PHOTOS]:
        (parent := folder / waste.labels[waste.column(None)][row]).mkdir(parents=True, exist_ok=True)
        waste.images.image(row).resize((500, 375)).save(parent / f"{row}.jpg", quality=90)
    took, peak = command("assess", folder, "--effort", BEST)
    yield f"`assess --effort best`: {_PHOTOS} new photos", "", f"{took:.0f} s", f"{peak:.2f} GB"
