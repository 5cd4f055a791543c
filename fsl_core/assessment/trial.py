"""Cross-validate the blend on some embeddings, fit it on all their labels, and put the answer together."""

from dataclasses import dataclass
from dataclasses import replace as replace_field
from functools import cached_property

import numpy as np
import torch
from msgspec.structs import replace
from scipy.special import softmax

from fsl_core.assessment import mistakes
from fsl_core.assessment.accuracy import Accuracy
from fsl_core.assessment.answer import Answer, Majority
from fsl_core.assessment.assessment import Assessment
from fsl_core.assessment.defect_rule import fit_rule, held_out_scores
from fsl_core.assessment.forecast import forecast
from fsl_core.assessment.held_out import HeldOut, Labelled, cross_validate, learning_curve
from fsl_core.assessment.ingredients import ingredients
from fsl_core.assessment.pass_fail import PassFail, Scores, pass_fail
from fsl_core.assessment.spec import AssessmentSpec
from fsl_core.classifier.calibration import Calibration, calibration_of
from fsl_core.classifier.defects import DefectRule, defect_odds
from fsl_core.classifier.fitting import model_of
from fsl_core.classifier.info import Expected
from fsl_core.classifier.predictor import Predictor, support_of
from fsl_core.embeddings.embed import Embeddings
from fsl_core.errors import UserError
from fsl_core.leaks.leak import Leak
from fsl_core.methods import batching
from fsl_core.methods.binding import bind
from fsl_core.methods.blend import Blend, Blended
from fsl_core.methods.method import Surroundings
from fsl_core.methods.pool import Pool
from fsl_core.methods.registry import method_text
from fsl_core.progress import Progress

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
        if len(self._classes) > 1:
            answers = cross_validate(method, labelled, spec.seed, progress, "Testing on held-out objects")
            rows, scores = answers.by_image(answers.scores)
            truth = torch.from_numpy(labelled.codes[rows])
            calibration = calibration_of(method, torch.from_numpy(scores), truth, self._has_groups)

        progress("Fitting the classifier", 0, 1)
        fitted = batching.fit(method, support_of(labelled.pool, labelled.codes))
        assert isinstance(fitted, Blended)
        blend = ingredients(fitted, self.encoders) if answers else ()
        answer = Answer(
            encoder=next((part.name for part in blend if part.kind == "encoder"), self.encoders[0]),
            method=method.name,
            blend=blend,
            leak=self.leak,
            labelled=len(labelled.codes),
            unlabelled=len(self._unlabelled),
            settings=spec,
        )
        if answers:
            answer = self._with_accuracy(answer, method, answers, calibration, progress)
        rule = None
        if spec.good:
            rule, passing = self._pass_or_fail(spec.good, fitted, answers, calibration)
            answer = replace(answer, pass_fail=passing)

        text = method_text(method.name, {"good": method.good})
        predictor = Predictor(method, fitted, calibration)
        model = model_of(predictor, self._support, self._classes, text, spec.label, self.leak.group)
        expected = Expected(answer.accuracy, answer.ci95) if answer.accuracy is not None and answer.ci95 else None
        return Assessment.of(answer, replace_field(model, info=replace(model.info, expected=expected, defects=rule)))

    def notes(self) -> list[str]:
        """What a reader of the answer should know."""
        if self._usual_class and not self.spec.good and self.embeddings.has_patches:
            return [f"'{self.usual}' sounds like good parts. Name it as the good class for a pass or fail threshold."]
        return []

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
        return self.embeddings.vectors[self._codes < 0]

    @cached_property
    def _labelled(self) -> Labelled:
        pool = replace_field(Pool.of(self._support), use_gram=True)
        return Labelled(pool, self._codes[self._codes >= 0], self.leak.codes(self._support.dataset))

    @property
    def _has_groups(self) -> bool:
        return bool(self._labelled.groups.max() + 1 < len(self._labelled.groups))

    @property
    def _usual_class(self) -> str | None:
        """Its images are compared with those of its other objects, so it needs two."""
        known = self.usual in self._classes and self._labelled.objects[self._classes.index(self.usual or "")] > 1
        return self.usual if known else None

    def _method(self, labelled: Labelled) -> Blend:
        surroundings = Surroundings(labelled.pool, labelled.codes, self._classes, labelled.groups, self._unlabelled)
        method = bind(Blend(good=self._usual_class), self._support).within(surroundings)
        assert isinstance(method, Blend)
        return method

    def _check_objects(self) -> None:
        objects, good = self._labelled.objects, self.spec.good
        why = ""
        if self._has_groups:
            source = f"the groups of '{self.leak.group}'" if self.leak.group else "the repeat shots that were found"
            why = f" That is by {source}; if they are different objects, use the group none."
        least = _LEAST_GOOD if len(objects) == 1 else 2
        if good and (good not in self._classes or objects[self._classes.index(good)] < least):
            raise UserError(f"A threshold needs {least} or more different objects of '{good}'. Add some.{why}")
        if len(objects) == 1 and not good:
            raise UserError(f"Only images of '{self._classes[0]}' could be decoded. Mend the other classes' files.")
        if (objects > 1).sum() < min(len(objects), 2) / 2:
            raise UserError(
                f"Each class shows a single object, so nothing can be tested on a new one. Add other objects.{why}"
            )

    def _with_accuracy(
        self, answer: Answer, method: Blend, answers: HeldOut, calibration: Calibration, progress: Progress
    ) -> Answer:
        labelled, seed, ids = self._labelled, self.spec.seed, self._support.dataset.ids
        accuracy = Accuracy.of(labelled, answers, learning_curve(method, labelled, seed, progress), seed)
        expected, ci95 = accuracy.at(labelled.objects)
        recalls = dict(zip(self._classes, accuracy.recalls(), strict=True))
        shares = np.array([self.counts[name] for name in self._classes]) / sum(self.counts.values())
        known = [expected if own.recall is None else own.recall for own in recalls.values()]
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
            leak=self._leak_beside(expected, progress),
        )

    def _leak_beside(self, grouped: float, progress: Progress) -> Leak:
        """The leak with this classifier's figures in place of the search's quick ones."""
        leak, labelled = self.leak, self._labelled
        if not self._has_groups or not (leak.found or leak.group):
            return replace(leak, naive=None, grouped=None)
        alone = Labelled(labelled.pool, labelled.codes, np.arange(len(labelled.codes)))
        answers = cross_validate(self._method(alone), alone, self.spec.seed, progress, "Testing without the groups")
        naive = Accuracy.of(alone, answers, [], self.spec.seed).at(alone.objects)[0]
        if leak.found:
            sentence = (
                f"Your {len(labelled.codes):,} labelled images hold repeat shots, and seem to show only "
                f"{labelled.groups.max() + 1:,} objects: each was kept apart, where an ordinary test would "
                f"claim {naive:.0%}."
            )
        else:
            sentence = f"The groups of '{leak.group}' were kept apart; an ordinary test would claim {naive:.0%}. "
            sentence = (sentence + leak.sentence).strip()
        return replace(leak, naive=naive, grouped=grouped, sentence=sentence)

    def _pass_or_fail(
        self, good: str, fitted: Blended, answers: HeldOut | None, calibration: Calibration
    ) -> tuple[DefectRule, PassFail]:
        labelled, way = self._labelled, self._classes.index(good)
        rows, odds = np.arange(len(labelled.codes)), np.zeros(len(labelled.codes))
        if answers:
            rows, odds = answers.by_image(defect_odds(calibration.sharpness * answers.scores, way))
        unusual = fitted.lens.see(labelled.pool).defect_scores()[rows]
        is_defect, groups, ids = labelled.codes[rows] != way, labelled.groups[rows], self._support.dataset.ids[rows]
        scores = held_out_scores(good, unusual, odds, is_defect, groups, self.spec.seed)
        goods, defects = (Scores.of(scores[side], ids[side], groups[side]) for side in (~is_defect, is_defect))
        return fit_rule(good, unusual, odds, is_defect), pass_fail(good, goods, defects, self.spec.miss_rate)
