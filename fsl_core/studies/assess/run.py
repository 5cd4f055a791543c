"""Run an assessment: from a request, through the cross-validated classifier, to the answer."""

from collections.abc import Callable
from dataclasses import dataclass
from dataclasses import replace as replace_field
from functools import cache

import numpy as np
from msgspec.structs import replace

from fsl_core.base.errors import TooLittleData, UserError, listing
from fsl_core.base.notices import Notice, Remedy, info, warning
from fsl_core.base.progress import Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.classifier.defects import quoted
from fsl_core.classifier.fitting import Fit, fit_classifier, usable_goods
from fsl_core.classifier.info import Expected
from fsl_core.classifier.model import Model
from fsl_core.classifier.predictor import Predictor
from fsl_core.classifier.trust.review import fit_review
from fsl_core.data.dataset import Dataset
from fsl_core.data.label_sources import review_notices, without_guesses
from fsl_core.encoders.embeddings.embed import Embeddings, uncached
from fsl_core.encoders.embeddings.features import Features
from fsl_core.methods.blend import Blend
from fsl_core.specs.request import NO_SITE, STANDARD, AssessmentSpec
from fsl_core.studies.assess.accuracy import Accuracy
from fsl_core.studies.assess.across import across_confound
from fsl_core.studies.assess.answer import Answer, Majority, confusions, held_out_answers, ingredients
from fsl_core.studies.assess.assessment import Assessment
from fsl_core.studies.assess.described import DescriptionTest
from fsl_core.studies.assess.forecast import forecast
from fsl_core.studies.assess.held_out_split import score_on_test_split
from fsl_core.studies.assess.learning_curve import learning_curve, recall_of_one_object, repeated_folds
from fsl_core.studies.assess.pass_fail import rule_and_rates
from fsl_core.studies.assess.planning import filled_assessment, normal_classes, read_outs, with_good_labels
from fsl_core.studies.assess.review import Review
from fsl_core.studies.assess.sites import SiteTest, leave_sites_out
from fsl_core.studies.assess.standard import encode, missing_encoders, plain_vectors
from fsl_core.validation.episodes.sampling import UNGROUPED
from fsl_core.validation.leaks.leak import Leak, kept_apart
from fsl_core.validation.mistakes import Suspect, find_mistakes
from fsl_core.validation.plan import TrialPlan, plan_trial
from fsl_core.validation.sample import sampled
from fsl_core.validation.split import offering_test_split, without_test
from fsl_core.validation.unseen import checkpoints_of, nothing_left

_LEAST_GOOD = 3  # objects: with fewer, a left-out good part is compared with a single other


def run_assessment(
    dataset: Dataset,
    spec: AssessmentSpec,
    settings: Settings,
    progress: Progress = silent,
    first: Callable[[Assessment], None] | None = None,
) -> Assessment:
    """Assess the data. The command, the app's jobs, `assess`, the report and a replay all call this.

    `first` is given the answer from the first encoder alone, if the others have images still to encode.
    """
    spec = filled_assessment(dataset, spec, settings)
    assert spec.label
    dataset, guess_notices = without_guesses(dataset, spec.label)
    label = spec.label
    whole, split_notices = without_test(with_good_labels(dataset, spec), label)
    only_good = len(whole.counts(label)) == 1
    sample, notices = sampled(whole.labelled(label) if only_good else whole, label, spec.seed)
    notices += [*split_notices, *review_notices(dataset, label)]
    notices += missing_encoders(spec.notes)
    if not dataset.labels:
        notices.append(info("all-good", f"The data has no labels, so all its images are taken to be '{spec.good}'."))

    names = read_outs(dataset, spec, settings)
    leading, *others = names.values()
    encoded = [encode(sample, label, leading, settings, progress)]
    plain = plain_vectors(encoded[0], progress)
    networks = checkpoints_of(Features.of(sample, name, settings).encoder for name in others)
    plan = plan_trial(
        plain, label, group=spec.group, ignore=spec.ignore, seed=spec.seed, networks=networks, progress=progress
    )
    if spec.site == NO_SITE:
        plan = replace_field(plan, confounds=(), confound_values={}, tested_across=())

    @cache
    def suspects(encoder: str) -> tuple[Suspect, ...]:
        vectors = plain_vectors(encoded[list(names).index(encoder)], progress)
        return find_mistakes(whole, vectors, plan.within(vectors.dataset), progress).suspects

    def assessed() -> Assessment:
        embeddings, losses = Embeddings.join(encoded), []
        if lost := sorted(set(sample.ids) - set(embeddings.dataset.ids)):
            losses.append(
                warning("undecoded", f"These images could not be decoded, and are left out: {listing(lost)}.")
            )
        decoded = plan.within(embeddings.dataset)
        run = AssessmentRun(embeddings, decoded, spec, normal_classes(whole, spec), whole.counts(label), progress)
        with offering_test_split(with_good_labels(dataset, spec), label):
            assessment = run.run(tuple(names)[: len(encoded)], suspects)
        test, test_notices = score_on_test_split(assessment.model, dataset, decoded, settings, progress)
        assessment = Assessment.of(replace(assessment.answer, test=test), assessment.model)
        return replace(
            assessment, data=dataset.title, notes=(*guess_notices, *notices, *test_notices, *losses, *assessment.notes)
        )

    if first and any(uncached(sample, name, settings) for name in others):
        first(assessed())
    encoded += [encode(sample, label, name, settings, progress) for name in others]
    return assessed()


@dataclass(frozen=True, eq=False)
class AssessmentRun:
    """Fit and cross-validate the classifier on some embeddings, and put the answer together."""

    embeddings: Embeddings
    """The labelled and the unlabelled images, with the encoders' vectors side by side."""
    plan: TrialPlan
    spec: AssessmentSpec
    normal_classes: tuple[str, ...]
    """The classes that defects are compared with."""
    counts: dict[str, int]
    """Each class's images in the whole data."""
    progress: Progress

    def run(self, encoders: tuple[str, ...], suspects: Callable[[str], tuple[Suspect, ...]]) -> Assessment:
        """The answer and its classifier. `encoders` are the embeddings', as the user named them.

        `suspects` gives the labels that look wrong to an encoder. It is asked about the one that a diagnosis will use.
        """
        self._check_objects()
        fit = self._fit(self.plan)
        blend = ingredients(fit.predictor.fitted, encoders, self.embeddings.unposed, self.spec) if fit.held_out else ()
        sites = self._leave_sites_out(fit)
        review = fit_review((sites.fit if sites else fit).held_out, self.plan, fit.predictor.calibration.sharpness)
        model = Model.of(fit.predictor, fit.support, self.plan, Blend.name, self.spec.label)
        weightiest = next((part.name for part in blend if part.kind == "encoder"), encoders[0])
        answer = Answer(
            encoder=weightiest,
            method=Blend.name,
            blend=blend,
            runs=tuple(encoder.name for encoder in model.info.encoders),
            descriptions=self._test_descriptions(fit),
            suspects=suspects(weightiest),
            leak=self._leak(None, None),
            labelled=len(self.plan),
            unlabelled=len(self.plan.unlabelled),
            confounds=self.plan.confounds,
            sites=sites.results if sites else {},
            notes=(*self._notices(), *(sites.notices if sites else ())),
            review=Review.of(review, bool(self.spec.good), self.plan.confounds),
            settings=self.spec,
        )
        rule, expected = None, None
        if fit.held_out:
            answer = self._with_accuracy(answer, fit, sites)
            assert answer.accuracy is not None and answer.ci95
            expected = Expected(answer.accuracy, answer.ci95, answer.tested_across)
        if self.spec.good:
            rule, rates = rule_and_rates(
                self.spec.goods, sites.fit if sites else fit, self.spec.miss_rate, self.spec.seed
            )
            answer = replace(answer, pass_fail=rates)
        described = replace(model.info, expected=expected, defects=rule, review=review)
        return Assessment.of(answer, replace_field(model, info=described))

    def _fit(self, plan: TrialPlan) -> Fit:
        folds = repeated_folds(plan, self.spec.seed) if self._can_test_accuracy else []
        return fit_classifier(self._method(self._usable_normal_classes), self.embeddings, plan, folds, self.progress)

    def _method(self, normal_classes: tuple[str, ...]) -> Blend:
        effort, descriptions = self.spec.effort or STANDARD, self.spec.descriptions
        return replace_field(Blend.with_goods(normal_classes), effort=effort, descriptions=descriptions)

    def _test_descriptions(self, fit: Fit) -> DescriptionTest | None:
        if not (self.spec.descriptions and fit.held_out):
            return None
        plain = replace_field(self, spec=replace(self.spec, descriptions={}))._fit(self.plan).held_out
        assert plain
        return DescriptionTest.of(self.plan, fit.held_out, plain)

    def _leave_sites_out(self, fit: Fit) -> SiteTest | None:
        def refit(plan: TrialPlan) -> Predictor | None:
            normal_classes = replace_field(self, plan=plan)._usable_normal_classes
            if self.spec.good and not normal_classes:
                return None
            return fit_classifier(self._method(normal_classes), self.embeddings, plan, []).predictor

        if not self.spec.site or self.spec.site == NO_SITE:
            return None
        return leave_sites_out(fit, self.embeddings.dataset, self.spec.site, self.spec.goods, refit, self.progress)

    def _across(self, fit: Fit, sites: SiteTest | None) -> dict[str | None, Accuracy]:
        """By name, the accuracy across the sites and across each confound whose classes overlap."""
        held_out, variance = (sites.fit.held_out, sites.variance) if sites else (fit.held_out, 0.0)
        assert held_out
        found = {self.spec.site: sites.accuracy} if sites else {}
        for name in self.plan.confound_values:
            if name not in found and (accuracy := across_confound(self.plan, held_out, name, variance)):
                found[name] = accuracy
        return found

    def _with_accuracy(self, answer: Answer, fit: Fit, sites: SiteTest | None) -> Answer:
        assert fit.held_out
        plan, seed, sharpness = self.plan, self.spec.seed, fit.predictor.calibration.sharpness
        untested = 0.0 if plan.testable.all() else recall_of_one_object(fit.learner, seed)
        accuracy = Accuracy.of(plan, fit.held_out, learning_curve(fit.learner, seed, self.progress), untested, seed)
        ordinary, held_out = accuracy.at(plan.objects)[0], (sites.fit if sites else fit).held_out
        assert held_out
        if across := self._across(fit, sites):
            name = min(across, key=lambda name: across[name].at(plan.objects)[0])
            accuracy = across[name]
            answer = replace(answer, tested_across=name, ordinary_accuracy=ordinary)
        expected, ci95 = accuracy.at(plan.objects)
        classes = accuracy.recalls()
        recalls = [accuracy.untested_recall if result.recall is None else result.recall for result in classes]
        shares = np.array([self.counts[name] for name in plan.classes]) / sum(self.counts.values())
        rows, scores = fit.held_out.by_image(fit.held_out.scores)
        missed = set(plan.ids[rows[scores.argmax(1) != plan.codes[rows]]])
        return replace(
            answer,
            accuracy=expected,
            ci95=ci95,
            held_out_accuracy=accuracy.curves.anchor.accuracy,
            image_accuracy=float(shares @ recalls),
            chance=1 / len(classes),
            majority=Majority(plan.classes[shares.argmax()], float(shares.max())),
            classes=dict(zip(plan.classes, classes, strict=True)),
            confusions=confusions(plan, held_out, sharpness),
            held_out=held_out_answers(plan, held_out, sharpness),
            suspects_missed=sum(suspect.id in missed for suspect in answer.suspects),
            forecast=forecast(accuracy, self.spec.target),
            leak=self._leak(self._naive_accuracy(untested), ordinary),
        )

    def _naive_accuracy(self, untested_recall: float) -> float | None:
        """The figure that a test would give if it took every image for an object of its own."""
        if not self._reports_groups:
            return None
        ungrouped = self.plan.regrouped(None)
        held_out = self._fit(ungrouped).held_out
        assert held_out
        return Accuracy.of(ungrouped, held_out, [], untested_recall, self.spec.seed).at(ungrouped.objects)[0]

    def _leak(self, naive: float | None, grouped: float | None) -> Leak:
        """The plan's leak, with this classifier's figures in place of the probe's."""
        if not self._reports_groups:
            return replace(self.plan.leak, naive=None, grouped=None)
        leak = replace(self.plan.leak, naive=naive, grouped=grouped)
        return replace(leak, sentence=kept_apart(leak, len(self.plan), self.plan.groups.max() + 1))

    def _notices(self) -> tuple[Notice, ...]:
        notices = []
        if self._usable_normal_classes and not self.spec.good and self.embeddings.has_patches:
            (name,) = self._usable_normal_classes
            remedy = Remedy("Make it the good class, for a pass or fail rule", {"good": name})
            notices.append(info("sounds-good", f"'{name}' sounds like good parts.", remedy))
        if self.spec.good and self._can_test_accuracy and not self.plan.testable.all():
            text = f"The miss rate leaves out {self._untestable}, of which no object could be held out."
            notices.append(warning("untested-defects", text))
        return *notices, *self.plan.notices

    def _check_objects(self) -> None:
        plan, goods = self.plan, self.spec.goods
        unseen_goods = set(plan.groups[plan.may_test & plan.is_of(goods)])
        if plan.teach_only and not self._can_test_accuracy and len(unseen_goods) < _LEAST_GOOD:
            raise nothing_left(plan.seen_notices[0])
        why, remedies = "", []
        if plan.has_repeats:
            source = f"the groups of '{plan.leak.group}'" if plan.leak.group else "the repeat shots that were found"
            why = f" That is by {source}."
            remedies.append(UNGROUPED)
        if goods:
            least = 2 if self._can_test_accuracy else _LEAST_GOOD
            if self._objects_of(goods) < least:
                text = f"A threshold needs {least} or more different objects of {quoted(goods)}. Add some.{why}"
                raise TooLittleData(text, *remedies)
        elif len(plan.classes) == 1:
            raise UserError(f"Only images of '{plan.classes[0]}' could be decoded. Mend the other classes' files.")
        elif not self._can_test_accuracy:
            raise TooLittleData(
                f"No accuracy can be tested on new objects: {self._untestable} cannot spare one, as a class with a "
                f"single object needs it to learn from. Add other objects.{why}",
                *remedies,
            )

    def _objects_of(self, classes: tuple[str, ...]) -> int:
        return len(set(self.plan.groups[self.plan.is_of(classes)]))

    @property
    def _usable_normal_classes(self) -> tuple[str, ...]:
        return usable_goods(self.normal_classes, self.plan)

    @property
    def _can_test_accuracy(self) -> bool:
        """Whether two classes can be tested, a good one among them. One class's recall alone says nothing."""
        tested = {name for name, testable in zip(self.plan.classes, self.plan.testable, strict=True) if testable}
        return len(tested) > 1 and (not self.spec.good or not tested.isdisjoint(self.spec.goods))

    @property
    def _untestable(self) -> str:
        return listing((f"'{self.plan.classes[code]}'" for code in np.flatnonzero(~self.plan.testable)), 5)

    @property
    def _reports_groups(self) -> bool:
        """Whether the groups were named or are a leak. A few stray repeats are kept apart without a word."""
        return self.plan.has_repeats and bool(self.plan.leak.found or self.plan.leak.group)
