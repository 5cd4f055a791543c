"""Whether `assess` tells the truth, what its blend gains, and how long it takes."""

import sys
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from benchmarks.labelled_sets import LABEL, Draw, LabelledSet, coverage_sets, predicted
from benchmarks.measuring import Rows, command, real, scratch, seconds
from fsl_core import UserError, assess, embed, open_data
from fsl_core.classifier.fitting import fit_model
from fsl_core.classifier.model import Model
from fsl_core.studies.assess.forecast import Point
from fsl_core.studies.assess.planning import DEFAULT_ENCODERS

_UNTUNED_SEEDS = range(2000, 2010)  # no setting may be chosen on these
_LABELS = (3, 5, 20)
_UNLABELLED = 25


@dataclass(frozen=True)
class _Claim:
    name: str
    labels: int
    seed: int
    accuracy: float
    ci95: tuple[float, float]
    points: tuple[Point, ...]
    truth: float

    def forecast(self, labels: float) -> tuple[float, ...]:
        """The accuracy and its interval, between the forecast's points."""
        places, values = np.log([p.labels for p in self.points]), np.array([(p.accuracy, *p.ci95) for p in self.points])
        return tuple(float(np.interp(np.log(labels), places, column)) for column in values.T)


def _score(model: Model, draw: Draw) -> float:
    predictions = predicted(model, draw.test)["prediction"]
    return float(balanced_accuracy_score(draw.test.labels[LABEL], predictions))


def _claim(own: LabelledSet, labels: int, seed: int) -> _Claim | None:
    """Odd seeds have unlabelled images too. None if the draw has too few images, or too few objects to assess."""
    if not (draw := own.draw(labels, _UNLABELLED * (seed % 2), seed)):
        return None
    try:
        answer = assess(draw.given, label=LABEL, seed=seed)
    except UserError as error:
        print(f"{own.name}, {labels} labels, seed {seed}: {error}", file=sys.stderr)
        return None
    truth = _score(answer.model, draw)
    return _Claim(own.name, labels, seed, answer.accuracy, answer.ci95, answer.forecast.points, truth)


def _coverage_row(name: str, claims: list[_Claim]) -> tuple[str, str, str, str]:
    claimed, low, high, truth = np.array([(claim.accuracy, *claim.ci95, claim.truth) for claim in claims]).T
    held, width = ((low <= truth) & (truth <= high)).sum(), (high - low).mean()
    result = f"{100 * (claimed - truth).mean():+.1f} points; held {held} of {len(claims)}; {100 * width:.0f} wide"
    return name, f"{truth.mean():.1%} on new objects", f"{claimed.mean():.1%} claimed", result


def _coverage_rows(claims: list[_Claim]) -> Rows:
    cells = defaultdict(list)
    for claim in claims:
        for name in (f"{claim.name}, {claim.labels} labels", f"All, {claim.labels} labels", "All"):
            cells[name].append(claim)
    yield from (_coverage_row(name, cells[name]) for name in sorted(cells))
    later = {(claim.name, claim.seed): claim.truth for claim in claims if claim.labels == _LABELS[-1]}
    for labels in _LABELS[:-1]:
        earlier = [claim for claim in claims if claim.labels == labels and (claim.name, claim.seed) in later]
        expected, low, high = np.array([claim.forecast(_LABELS[-1]) for claim in earlier]).T
        truth = np.array([later[claim.name, claim.seed] for claim in earlier])
        result = f"{100 * (expected - truth).mean():+.1f} points, {100 * np.abs(expected - truth).mean():.1f} in size"
        held = ((low <= truth) & (truth <= high)).sum()
        yield f"Forecast from {labels} labels to {_LABELS[-1]}", "", result, f"held {held} of {len(truth)}"


def coverage() -> Rows:
    """No group is named, so the repeat shots of tiles, fruit and animals have to be found."""
    claims = (_claim(*trial) for trial in product(coverage_sets(), _LABELS, _UNTUNED_SEEDS))
    yield from _coverage_rows([claim for claim in claims if claim])


def _models(draw: Draw) -> dict[str, Model]:
    """ProtoNet and `auto` on one encoder each, and the classifier of `assess`."""
    support, labelled = draw.given.classes_of(LABEL), draw.given.labelled(LABEL)
    models = {
        f"{method} on {encoder}": fit_model(embed(labelled, encoder), support, method, LABEL)[0]
        for method in ("protonet", "auto")
        for encoder in DEFAULT_ENCODERS
    }
    return models | {"assess": assess(draw.given).model}


def gains() -> Rows:
    """With five labelled images of a class. The last column is the gain over `auto` on the stronger encoder."""
    table = {}
    for own in coverage_sets():
        draws = [draw for seed in _UNTUNED_SEEDS[:5] if (draw := own.draw(5, _UNLABELLED, seed))]
        scores = [{name: _score(model, draw) for name, model in _models(draw).items()} for draw in draws]
        table[own.name] = {name: 100 * np.mean([score[name] for score in scores]) for name in scores[0]}
    table["mean"] = {name: np.mean([row[name] for row in table.values()]) for name in scores[0]}
    for name, row in table.items():
        *others, ours = (f"{model} {accuracy:.1f}" for model, accuracy in row.items())
        yield name, ", ".join(others), ours, f"{row['assess'] - row[f'auto on {DEFAULT_ENCODERS[-1]}']:+.1f} points"


def speed() -> Rows:
    birds, folder = open_data(real("cub-sample.zip")), scratch("photos")
    for row, name in enumerate(birds.labels[birds.column(None)][:600]):
        (folder / name).mkdir(parents=True, exist_ok=True)
        birds.images.image(row).resize((500, 375)).save(folder / name / f"{row}.jpg", quality=90)
    for title, flags in (("600 new photos", ()), ("The same again, cached", ())):
        took, peak = command("assess", folder, *flags)
        yield f"`assess`: {title}", "", f"{took:.0f} s", f"{peak:.2f} GB"
    given = next(coverage_sets()).draw(20, 0, 0).given
    assess(given)
    yield "`assess()`: 10 classes × 20 labels, cached", "", f"{seconds(partial(assess, given)):.1f} s", ""
