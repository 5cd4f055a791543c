"""Each hypothesis as a plain question with its answer."""

from dataclasses import dataclass
from typing import Literal

from fsl_core.diagnostics.finding import INCONCLUSIVE, SUPPORTED
from fsl_core.diagnostics.run import Diagnosis

News = Literal["bad", "unclear", "good"]


@dataclass(frozen=True)
class _Wording:
    question: str
    supported: str
    refuted: str
    support_is_bad: bool = True


_WORDINGS = {
    "independence": _Wording(
        "Do the classes go together with {other}?",
        "No. A classifier cannot use that as a shortcut.",
        "Yes. A classifier may learn that in place of the classes.",
        support_is_bad=False,
    ),
    "missing-features": _Wording(
        "Does the encoder miss what tells the classes apart?",
        "Yes. Even with many labels, its vectors do not separate them.",
        "No. With enough labels, its vectors separate them.",
    ),
    "local-only": _Wording(
        "Does the task look different in each group of {other}?",
        "Yes. What is learned in one group does not carry over to the next.",
        "No. One rule serves across the groups.",
    ),
    "bias": _Wording(
        "Are the classes drowned out by {other}?",
        "Yes. Accuracy rises once the differences between its groups are taken away.",
        "No. Taking away the differences between its groups gains little.",
    ),
    "dimension": _Wording(
        "Is an average the wrong shape for a class?",
        "Yes. A class spreads along a few directions.",
        "No. A class spreads about evenly.",
    ),
    "subspaces": _Wording(
        "Does a class vary in another way in each group of {other}?",
        "Yes. One flat shape for each class will not do.",
        "No. The directions of variation do not follow the groups.",
    ),
    "duplicates": _Wording(
        "Do copies or repeat shots flatter the accuracy?",
        "Yes. New objects will be harder than these figures say.",
        "No. There are none, or too few to matter.",
    ),
    "labels": _Wording(
        "Do some labels look wrong?",
        "Yes. These images lie among those of another class.",
        "No. Images lie among their own class.",
    ),
}


@dataclass(frozen=True)
class Question:
    name: str
    """The diagnostic's."""
    text: str
    answer: str
    news: News


def questions(diagnosis: Diagnosis) -> list[Question]:
    """The main cause first, then other bad news, what is unclear, and good news. Yes is always the bad answer."""
    against = diagnosis.settings.against
    other = f"'{against}'" if against else "the images' own clusters"
    asked = []
    for name, finding in diagnosis.diagnostics.items():
        wording, supported = _WORDINGS[name], finding.verdict == SUPPORTED
        text = wording.question.format(other=other)
        if finding.verdict == INCONCLUSIVE:
            asked.append(Question(name, text, "This data cannot tell.", "unclear"))
        else:
            news: News = "bad" if supported == wording.support_is_bad else "good"
            asked.append(Question(name, text, wording.supported if supported else wording.refuted, news))
    order = ("bad", "unclear", "good")
    return sorted(asked, key=lambda own: (own.name != diagnosis.summary.cause, order.index(own.news)))
