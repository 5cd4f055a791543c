"""An answer with the classifier that it is about."""

from dataclasses import replace as replace_field

from msgspec.structs import replace

from fsl_core.classifier.model import Model
from fsl_core.studies.assess.answer import Answer
from fsl_core.studies.assess.sentences import sentences


class Assessment(Answer, frozen=True, kw_only=True):
    model: Model

    @classmethod
    def of(cls, answer: Answer, model: Model) -> "Assessment":
        """Join the two, write the answer's sentences, and put its threshold into the model."""
        if answer.pass_fail and model.info.defects:
            threshold, miss_rate = answer.pass_fail.threshold, answer.settings.miss_rate
            rule = replace(model.info.defects, threshold=threshold, miss_rate=miss_rate)
            model = replace_field(model, info=replace(model.info, defects=rule))
        fields = {name: getattr(answer, name) for name in Answer.__struct_fields__}
        return replace(cls(**fields, model=model), sentences=sentences(answer))

    @property
    def answer(self) -> Answer:
        """The answer without the classifier, as it is stored."""
        return Answer(**{name: getattr(self, name) for name in Answer.__struct_fields__})


def at_miss_rate(answer: Answer, miss_rate: float) -> Answer:
    """The answer that a request with this miss rate gives. Nothing is fitted again."""
    passing = answer.pass_fail and answer.pass_fail.at(miss_rate)
    if passing and answer.test and (verdicts := answer.test.pass_fail):
        verdicts = replace(verdicts, threshold=passing.threshold, bearable_miss_rate=miss_rate)
        answer = replace(answer, test=replace(answer.test, pass_fail=verdicts))
    changed = replace(answer, pass_fail=passing, settings=replace(answer.settings, miss_rate=miss_rate))
    return replace(changed, sentences=sentences(changed))
