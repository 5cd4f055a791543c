"""Each hypothesis as a plain question with its answer."""

from dataclasses import dataclass
from typing import Literal

from fsl_core.studies.diagnose.finding import INCONCLUSIVE, SUPPORTED
from fsl_core.studies.diagnose.run import Diagnosis

News = Literal["bad", "harmless", "unclear", "good"]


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
        "Yes. Even with many labels, the classes do not come apart.",
        "No. The classes come apart, given enough labels or within one group.",
    ),
    "local-only": _Wording(
        "Does what tells the classes apart change with {other}?",
        "Yes. What is learned in one group does not carry over to the next.",
        "No. It goes about as well across the groups as within them.",
    ),
    "bias": _Wording(
        "Do the differences in {other} hide the classes?",
        "Yes. Accuracy rises once those differences are removed.",
        "No. Removing those differences gains little.",
    ),
    "dimension": _Wording(
        "Is a class too stretched out for its average (centroid) to stand for it?",
        "Yes. A class varies mostly along a few directions.",
        "No. A class varies about evenly in all directions.",
    ),
    "subspaces": _Wording(
        "Does the way that images vary depend more on {other} than on their class?",
        "Yes. Methods that fit one plane (subspace) to each class will struggle.",
        "No. It depends on the class at least as much.",
    ),
    "duplicates": _Wording(
        "Do copies or repeat shots flatter the accuracy?",
        "Yes, in any test that does not keep them apart.",
        "No. There are none, or too few to matter.",
    ),
    "labels": _Wording(
        "Do some labels look wrong?",
        "Yes. These images lie among those of another class.",
        "No. All or nearly all images lie among their own class.",
    ),
}

_OF_SHAPE = ("dimension", "subspaces")  # they often hold where ProtoNet does well all the same


@dataclass(frozen=True)
class Question:
    """One diagnostic as the app asks it, with its answer and whether that is good or bad news."""

    name: str
    """The diagnostic's name."""
    text: str
    answer: str
    news: News


def questions(diagnosis: Diagnosis) -> list[Question]:
    """The main cause first, then other bad news, what is unclear, and good news."""
    against = diagnosis.settings.against
    other = f"'{against}'" if against else "the kind of image (cluster)"
    asked = [_question(diagnosis, name, other) for name in diagnosis.diagnostics]
    order = ("bad", "harmless", "unclear", "good")
    return sorted(asked, key=lambda question: (question.name != diagnosis.summary.cause, order.index(question.news)))


def _question(diagnosis: Diagnosis, name: str, other: str) -> Question:
    wording, verdict = _WORDINGS[name], diagnosis.diagnostics[name].verdict
    text, supported = wording.question.format(other=other), verdict == SUPPORTED
    if verdict == INCONCLUSIVE:
        return Question(name, text, "This data cannot tell.", "unclear")
    if name == "independence" and diagnosis.settings.against is None:  # clusters are no rival cause of the classes
        answer = (
            "No. The images cluster by something else."
            if supported
            else "Yes. Similar images share a class, which helps."
        )
        return Question(name, text, answer, "harmless" if supported else "good")
    answer = wording.supported if supported else wording.refuted
    if supported != wording.support_is_bad:
        return Question(name, text, answer, "good")
    costs_nothing = name in _OF_SHAPE and diagnosis.summary.cause == "none"
    return Question(name, text, answer, "harmless" if costs_nothing else "bad")
