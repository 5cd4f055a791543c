"""Cross-validate the blend on some embeddings, fit it on all their labels, and put the answer together."""

from dataclasses import dataclass
from dataclasses import replace as replace_field
from functools import cached_property

import numpy as np
import torch
from msgspec.structs import replace
from scipy.special import softmax

from fsl_core.base.errors import UserError, listing
from fsl_core.base.progress import Progress
from fsl_core.classifier.calibration import Calibration, calibration_of
from fsl_core.classifier.defects import defect_odds
from fsl_core.classifier.fitting import model_of
from fsl_core.classifier.info import Expected
from fsl_core.classifier.predictor import Predictor, support_of
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods import batching
from fsl_core.methods.binding import bind
from fsl_core.methods.blend import Blend, Blended
from fsl_core.methods.method import FitContext
from fsl_core.methods.pool import Pool
from fsl_core.specs.assess import AssessmentSpec
from fsl_core.studies.assess.accuracy import Accuracy
from fsl_core.studies.assess.answer import Answer, Majority
from fsl_core.studies.assess.assessment import Assessment
from fsl_core.studies.assess.defect_rule import Signals, rule_and_rates
from fsl_core.studies.assess.forecast import forecast
from fsl_core.studies.assess.held_out import HeldOut, Labelled, cross_validate, learning_curve, recall_of_one_object
from fsl_core.studies.assess.ingredients import ingredients
from fsl_core.validation import mistakes
from fsl_core.validation.leaks.leak import Leak
from fsl_core.validation.leaks.wording import kept_apart

_LEAST_GOOD = 3  # objects: with fewer, a left-out good part is compared with a single other


@dataclass(frozen=True, eq=False)
class Trial:
    embeddings: Embeddings
    """The labelled and the unlabelled images, with the encoders' vectors side by side."""
    spec: AssessmentSpec
    encoders: tuple[str, ...]
    """As the user named them."""
    leak: Leak
    usual: str | None
    """The class that defects are told from."""
    counts: dict[str, int]
    """Each class's images in the whole data."""

    def run(self, progress: Progress) -> Assessment:
        """The answer has no notes."""
        spec, labelled = self.spec, self._labelled
        self._check_objects()
        progress("Preparing the images' features", 0, 1)
        method = self._method(labelled)
        answers, calibration = None, Calibration(method.sharpness)
        if self._can_test_accuracy:
            answers = cross_validate(method, labelled, spec.seed, progress, "Testing on held-out objects")
            rows, scores = answers.by_image(answers.scores)
            truth = torch.from_numpy(labelled.codes[rows])
            calibration = calibration_of(method, torch.from_numpy(scores), truth, labelled.has_repeats)

        progress("Fitting the classifier", 0, 1)
        fitted = batching.fit(method, support_of(labelled.pool, labelled.codes))
        assert isinstance(fitted, Blended)
        blend = ingredients(fitted, self.encoders) if answers else ()
        answer = Answer(
            encoder=next((part.name for part in blend if part.kind == "encoder"), self.encoders[0]),
            method=method.name,
            blend=blend,
            leak=self._leak_beside(None, None),
            labelled=len(labelled.codes),
            unlabelled=len(self._unlabelled),
            settings=spec,
        )
        if answers:
            answer = self._with_accuracy(answer, method, answers, calibration, progress)
        rule = None
        if spec.good:
            seen, ids = self._signals(spec.good, fitted, answers, calibration), self._support.dataset.ids
            rule, passing = rule_and_rates(spec.good, seen, labelled, ids, spec.miss_rate, spec.seed)
            answer = replace(answer, pass_fail=passing)

        predictor = Predictor(method, fitted, calibration)
        model = model_of(predictor, self._support, self._classes, method.name, spec.label, self.leak.group)
        expected = Expected(answer.accuracy, answer.ci95) if answer.accuracy is not None and answer.ci95 else None
        return Assessment.of(answer, replace_field(model, info=replace(model.info, expected=expected, defects=rule)))

    def notes(self) -> list[str]:
        """What a reader of the answer should know."""
        notes = []
        if self._usual_class and not self.spec.good and self.embeddings.has_patches:
            notes.append(f"'{self.usual}' sounds like good parts. Name it as the good class for a pass or fail rule.")
        if self.spec.good and self._can_test_accuracy and not self._labelled.testable.all():
            notes.append(f"The miss rate leaves out {self._untestable}, of which no object could be held out.")
        if repeats := (self._codes < 0).sum() - len(self._unlabelled):
            notes.append(f"Unlabelled shots of labelled objects would flatter the figure, so {repeats:,} are not used.")
        return notes

    @cached_property
    def _codes(self) -> np.ndarray:
        return self.embeddings.dataset.codes(self.spec.label or "")[1]

    @cached_property
    def _classes(self) -> tuple[str, ...]:
        return self.embeddings.dataset.codes(self.spec.label or "")[0]

    @cached_property
    def _support(self) -> Embeddings:
        return self.embeddings.labelled(self.spec.label or "")

    @cached_property
    def _unlabelled(self) -> np.ndarray:
        """A new object has no other shots among them, so neither may one that is held out."""
        groups = self.leak.codes(self.embeddings.dataset)
        return self.embeddings.vectors[~np.isin(groups, groups[self._codes >= 0])]

    @cached_property
    def _labelled(self) -> Labelled:
        pool = replace_field(Pool.of(self._support), use_gram=True)
        return Labelled(pool, self._codes[self._codes >= 0], self.leak.codes(self._support.dataset))

    @property
    def _can_test_accuracy(self) -> bool:
        """One class's recall says nothing: it is 100% if the others are never predicted."""
        testable, good = self._labelled.testable, self.spec.good
        return bool(testable.sum() > 1 and (not good or testable[self._classes.index(good)]))

    @property
    def _untestable(self) -> str:
        return listing((f"'{self._classes[code]}'" for code in np.flatnonzero(~self._labelled.testable)), 5)

    @property
    def _usual_class(self) -> str | None:
        """Its images are compared with those of its other objects, so it needs two."""
        known = self.usual in self._classes and self._labelled.objects[self._classes.index(self.usual or "")] > 1
        return self.usual if known else None

    def _method(self, labelled: Labelled) -> Blend:
        context = FitContext(labelled.pool, labelled.codes, self._classes, labelled.groups, self._unlabelled)
        method = bind(Blend(good=self._usual_class), self._support).within(context)
        assert isinstance(method, Blend)
        return method

    def _check_objects(self) -> None:
        labelled, good = self._labelled, self.spec.good
        why = ""
        if labelled.has_repeats:
            source = f"the groups of '{self.leak.group}'" if self.leak.group else "the repeat shots that were found"
            why = f" That is by {source}; if they are different objects, use the group none."
        if good:
            least = 2 if good in self._classes and self._can_test_accuracy else _LEAST_GOOD
            if good not in self._classes or labelled.objects[self._classes.index(good)] < least:
                raise UserError(f"A threshold needs {least} or more different objects of '{good}'. Add some.{why}")
        elif len(self._classes) == 1:
            raise UserError(f"Only images of '{self._classes[0]}' could be decoded. Mend the other classes' files.")
        elif not self._can_test_accuracy:
            raise UserError(
                f"No accuracy can be tested on new objects: {self._untestable} cannot spare one, as a class with a "
                f"single object needs it to learn from. Add other objects.{why}"
            )

    def _with_accuracy(
        self, answer: Answer, method: Blend, answers: HeldOut, calibration: Calibration, progress: Progress
    ) -> Answer:
        labelled, seed, ids = self._labelled, self.spec.seed, self._support.dataset.ids
        untested = 0.0 if labelled.testable.all() else recall_of_one_object(method, labelled, seed)
        accuracy = Accuracy.of(labelled, answers, learning_curve(method, labelled, seed, progress), untested, seed)
        expected, ci95 = accuracy.at(labelled.objects)
        recalls = dict(zip(self._classes, accuracy.recalls(), strict=True))
        shares = np.array([self.counts[name] for name in self._classes]) / sum(self.counts.values())
        known = [untested if own.recall is None else own.recall for own in recalls.values()]
        probabilities = softmax(calibration.sharpness * answers.scores, 1)
        return replace(
            answer,
            accuracy=expected,
            ci95=ci95,
            held_out_accuracy=accuracy.curves.anchor.accuracy,
            image_accuracy=float(shares @ known),
            chance=1 / len(recalls),
            majority=Majority(self._classes[shares.argmax()], float(shares.max())),
            classes=recalls,
            confusions=mistakes.confusions(labelled, answers, probabilities, self._classes, ids),
            suspects=mistakes.suspects(labelled, answers, probabilities, self._classes, ids),
            forecast=forecast(accuracy, self.spec.target),
            leak=self._leak_beside(self._naive_accuracy(untested, progress), expected),
        )

    @property
    def _keeps_groups_apart(self) -> bool:
        """Those that were named or are a leak. A few stray repeats are kept apart without a word."""
        return self._labelled.has_repeats and bool(self.leak.found or self.leak.group)

    def _naive_accuracy(self, untested_recall: float, progress: Progress) -> float | None:
        """With every image taken for an object of its own."""
        if not self._keeps_groups_apart:
            return None
        labelled, seed = self._labelled, self.spec.seed
        alone = Labelled(labelled.pool, labelled.codes, np.arange(len(labelled.codes)))
        answers = cross_validate(self._method(alone), alone, seed, progress, "Testing without the groups")
        return Accuracy.of(alone, answers, [], untested_recall, seed).at(alone.objects)[0]

    def _leak_beside(self, naive: float | None, grouped: float | None) -> Leak:
        """The leak with this classifier's figures in place of the search's quick ones."""
        if not self._keeps_groups_apart:
            return replace(self.leak, naive=None, grouped=None)
        leak, groups = replace(self.leak, naive=naive, grouped=grouped), self._labelled.groups
        return replace(leak, sentence=kept_apart(leak, len(groups), groups.max() + 1))

    def _signals(self, good: str, fitted: Blended, answers: HeldOut | None, calibration: Calibration) -> Signals:
        labelled, way = self._labelled, self._classes.index(good)
        rows, odds = np.arange(len(labelled.codes)), np.zeros(len(labelled.codes))
        if answers:
            rows, odds = answers.by_image(defect_odds(calibration.sharpness * answers.scores, way))
        unusual = fitted.lens.see(labelled.pool).defect_scores()[rows]
        return Signals(rows, unusual, odds, labelled.codes[rows] != way)
