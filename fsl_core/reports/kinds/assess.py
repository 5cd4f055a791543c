"""An assessment: an answer, and the classifier that it is about."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from fsl_core.classifier.model import Model, load_model
from fsl_core.data.annotations.marks import marks_identity
from fsl_core.data.dataset import Dataset
from fsl_core.figures.assessment_charts import assessment_charts
from fsl_core.figures.origin import Origin
from fsl_core.reports.requests import Inputs, Kind, ResultView, Watch
from fsl_core.specs.request import AssessmentSpec
from fsl_core.studies.assess import details
from fsl_core.studies.assess.answer import ANSWER, Answer
from fsl_core.studies.assess.assessment import Assessment
from fsl_core.studies.assess.planning import filled_assessment, normal_classes, read_outs
from fsl_core.studies.assess.run import run_assessment


class AssessKind(Kind[AssessmentSpec]):
    uses_all_cores = True

    def resolve(self) -> tuple[AssessmentSpec, Inputs]:
        spec = filled_assessment(self.dataset, self.spec, self.settings)
        encoders = self.encoders(*read_outs(self.dataset, spec, self.settings).values())
        marks = marks_identity(self.dataset) if normal_classes(self.dataset, spec) else ""
        return spec, Inputs(encoders=encoders, marks=marks)

    def run(self, first: Callable[[Assessment], None] | None = None) -> Assessment:
        return run_assessment(self.dataset, self.spec, self.settings, self.progress, first)

    def store(self, folder: Path, watch: Watch) -> None:
        assessment = self.run(lambda first: ANSWER.save(folder / "first.json", first.answer))
        assessment.model.save(folder / "model.safetensors")
        ANSWER.save(folder / "answer.json", assessment.answer)

    @staticmethod
    def load(folder: Path) -> Answer:
        return ANSWER.load(folder / "answer.json")

    @staticmethod
    def view(answer: Answer) -> ResultView:
        sentences, classes = [sentence.text for sentence in answer.sentences], answer.classes.items()
        if answer.review:
            sentences.append(answer.review.sentence)
        records = [(name, row.images, row.objects, row.recall, *row.ci95) for name, row in classes]
        sentences += [details.outlook(answer)] if answer.forecast else []
        sentences += [answer.descriptions.sentence] if answer.descriptions else []
        about = details.baselines(answer) if answer.majority else ""
        return ResultView(
            summary=f"Assessment: {' '.join(sentences)}",
            sentences=sentences,
            header=details.CLASS_HEADER,
            rows=details.class_rows(answer),
            caption=about,
            origin=Origin.of_assessment(answer, answer.data),
            notes=[*([details.threshold(answer.pass_fail)] if answer.pass_fail else []), *answer.notes],
            frame=pd.DataFrame(records, columns=["class", "images", "objects", "recall", "ci95_low", "ci95_high"]),
            charts=lambda: assessment_charts(answer, Dataset.empty(answer.data)),
        )


def first_answer(folder: Path) -> Answer | None:
    """The answer that a running job has from its first encoder alone, once there is one."""
    return ANSWER.load(folder / "first.json") if (folder / "first.json").exists() else None


def assessed_model(folder: Path) -> Model:
    """The classifier that a finished job's answer is about."""
    return load_model(folder / "model.safetensors")
