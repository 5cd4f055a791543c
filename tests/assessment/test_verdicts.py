"""Whatever the accuracy and its interval, no word claims more than the interval does."""

import numpy as np
import pytest

from fsl_core.figures.verdict import verdict as headline_of
from fsl_core.specs.request import AssessmentSpec
from fsl_core.studies.assess.accuracy import Accuracy, Curves, Measured
from fsl_core.studies.assess.answer import Answer
from fsl_core.studies.assess.details import outlook
from fsl_core.studies.assess.forecast import forecast
from fsl_core.studies.assess.sentences import sentences, span
from fsl_core.validation.plan import TrialPlan


def drawn_answer(generator, targets=(0.4, 0.6, 0.8, 0.95, 0.955)):
    ways, objects = generator.choice([2, 3, 10]), generator.choice([2, 5, 20, 200])
    held_out = min(generator.uniform(0.2, 1.2), 1.0)
    plan = TrialPlan.of_codes(np.arange(ways).repeat(objects))
    curves = Curves.fit(Measured(np.log(objects - 1), held_out, 0), ways * objects / 2, [], 1 / ways, 0)
    accuracy = Accuracy(plan, np.full(ways, held_out), np.full(ways, objects), curves, (), 0)
    expected, ci95 = accuracy.at(plan.objects)
    return Answer(
        accuracy=expected,
        ci95=ci95,
        chance=1 / ways,
        classes=dict(zip(plan.classes, accuracy.recalls(), strict=True)),
        forecast=forecast(accuracy, generator.choice(targets)),
        encoder="stored",
        method="blend",
        labelled=len(plan),
        unlabelled=0,
        settings=AssessmentSpec(),
    )


@pytest.mark.long
def test_every_verdict_follows_its_interval():
    generator, seen = np.random.default_rng(0), set()
    for _ in range(150):
        answer = drawn_answer(generator)
        future, (low, high) = answer.forecast, answer.ci95
        target, last_high = future.target, future.points[-1].ci95[1]
        verdict, *_, step = (sentence.text for sentence in sentences(answer))
        skilled = low > answer.chance
        seen |= {future.verdict, verdict[:8]}

        assert span(answer.ci95) in verdict and "probably" not in verdict + step + outlook(answer)
        assert ("not shown to beat guessing" in verdict) == (not skilled)
        assert ("It works" in verdict) == ("use it" in step) == (skilled and low >= target)
        assert ("falls short" in verdict) == (skilled and high < target)
        assert ("may or may not" in verdict) == (skilled and low < target <= high)
        assert skilled or "save" not in step
        assert (headline_of(answer).tone == "good") == (skilled and low >= target)
        assert (headline_of(answer).tone == "bad") == (not skilled or high < target)
        assert (future.verdict == "reached") == ("Today's labels reach" in outlook(answer)) == (low >= target)
        assert (future.verdict == "unlikely") == ("unlikely" in outlook(answer)) == (last_high < target)
        assert ("unlikely" in step) == (last_high < target)
        rises_to_target = skilled and answer.accuracy < target <= future.points[-1].accuracy
        assert (future.verdict == "reachable") == ("may reach" in outlook(answer)) == rises_to_target
        assert (future.verdict == "uncertain") == ("may or may not" in outlook(answer))
        assert span(future.points[-1].ci95) in outlook(answer)
    assert seen == {"reached", "reachable", "uncertain", "unlikely", "It works", "It falls", "It beats", "It is no"}


def test_without_a_target_nothing_is_judged_against_one():
    assert AssessmentSpec().target is None
    generator, openings = np.random.default_rng(0), set()
    for _ in range(40):
        answer = drawn_answer(generator, [None])
        said = " ".join([*(sentence.text for sentence in sentences(answer)), outlook(answer)])
        openings.add(said[:9])
        assert not any(word in said for word in ("target", "reach", "short", "works"))
        assert (answer.forecast.verdict, headline_of(answer).against_target) == (None, "")
        assert span(answer.forecast.points[-1].ci95) in said
    assert openings == {"Expect a ", "It is not"}
