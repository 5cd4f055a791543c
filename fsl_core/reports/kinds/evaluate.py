"""A saved classifier's figures on labelled data."""

from pathlib import Path

import pandas as pd

from fsl_core.base.storage import file_digest, fingerprint
from fsl_core.classifier.info import MODEL
from fsl_core.classifier.model import load_model
from fsl_core.encoders.embeddings.features import STORED
from fsl_core.encoders.hub import no_substitute
from fsl_core.encoders.networks.tensor_files import read_info
from fsl_core.figures.assessment_charts import evaluation_charts, evaluation_origin
from fsl_core.methods.registry import load_plugins
from fsl_core.reports.requests import Inputs, Kind, ResultView, Watch
from fsl_core.specs.request import EvaluationSpec
from fsl_core.studies.evaluate import wording
from fsl_core.studies.evaluate.evaluation import EVALUATION, Evaluation
from fsl_core.studies.evaluate.run import filled_evaluation, moved_encoder, run_evaluation


class EvaluateKind(Kind[EvaluationSpec]):
    @no_substitute()
    def resolve(self) -> tuple[EvaluationSpec, Inputs]:
        spec = self.spec
        model = read_info(Path(spec.model), MODEL)
        earlier = read_info(Path(spec.against), MODEL) if spec.against else None
        names = model.encoder_names(spec.encoder)
        names += earlier.encoder_names(moved_encoder(spec, model, earlier)) if earlier else []
        encoders = self.encoders(*(name for name in names if name != STORED)) if self.dataset.has_images else {}
        digest = fingerprint([file_digest(Path(path)) for path in (spec.model, spec.against) if path])
        inputs = Inputs(encoders=encoders, plugins=load_plugins(self.settings.plugins), model=digest)
        return filled_evaluation(self.dataset, spec, model, earlier), inputs

    def run(self) -> Evaluation:
        model, earlier = load_model(self.spec.model), load_model(self.spec.against) if self.spec.against else None
        return run_evaluation(self.dataset, self.spec, model, earlier, self.settings, self.progress)

    def store(self, folder: Path, watch: Watch) -> None:
        EVALUATION.save(folder / "evaluation.json", self.run())

    @staticmethod
    def load(folder: Path) -> Evaluation:
        return EVALUATION.load(folder / "evaluation.json")

    @staticmethod
    def view(result: Evaluation) -> ResultView:
        sentences, (header, rows) = wording.sentences(result), wording.class_table(result)
        records = [
            (name, one.images, one.objects, one.recall, *one.ci95, one.precision, *one.precision_ci95)
            for name, one in result.classes.items()
        ]
        columns = ["class", "images", "objects", "recall", "ci95_low", "ci95_high"]
        return ResultView(
            summary=f"Evaluation: {' '.join(sentences)}",
            sentences=sentences,
            header=header,
            rows=rows,
            caption=f"{result.sentence} {wording.CLASS_CAPTION}",
            origin=evaluation_origin(result),
            notes=wording.further_notes(result),
            frame=pd.DataFrame(records, columns=[*columns, "precision", "precision_ci95_low", "precision_ci95_high"]),
            charts=lambda: evaluation_charts(result),
        )
