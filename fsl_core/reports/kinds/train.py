"""A training: its result is a checkpoint, at the path that the spec names."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.figures.explorer_charts import training_charts
from fsl_core.figures.origin import Origin
from fsl_core.reports.requests import Inputs, Kind, ResultView, Watch
from fsl_core.specs.request import TrainingSpec
from fsl_core.training.train import Training


@dataclass(frozen=True)
class TrainKind(Kind[TrainingSpec]):
    overwrite: bool = False
    """Whether to start afresh, and replace what is at that path."""

    # It may be resumed long after, and its checkpoint says what it was trained on.
    checked_before = checked_after = False

    def resolve(self) -> tuple[TrainingSpec, Inputs]:
        spec = Training(self.dataset, self.spec, self.settings).setup.spec
        if spec.network != "encoder":
            return spec, Inputs(encoders=self.encoders(spec.encoder))
        return spec, Inputs(encoders=self.encoders(spec.teacher) if spec.teacher else {})

    def run(self) -> Checkpoint:
        return Training(self.dataset, self.spec, self.settings).run(self.progress, overwrite=self.overwrite)

    def store(self, folder: Path, watch: Watch) -> None:
        Training(self.dataset, self.spec, self.settings).run(self.progress, watch)

    @staticmethod
    def view(trained: Checkpoint) -> ResultView:
        info = trained.info
        assert info.history and info.classes and info.metrics
        curves = {"loss": dict(info.history.loss), "accuracy": dict(info.history.accuracy)}
        origin = Origin(info.data or "", (info.encoder.name if info.encoder else info.network.arch,))
        sentence = f"{trained.path.name} scores {info.metrics.validation_accuracy:.1%} on {info.classes.validated_on}."
        return ResultView(
            summary=f"Checkpoint: {sentence}",
            sentences=(sentence,),
            header=("setting", "value"),
            rows=[(name, str(value)) for name, value in info.settings.items()],
            caption=str(origin),
            notes=(),
            frame=pd.DataFrame(curves).sort_index().rename_axis("step").reset_index(),
            charts=lambda: training_charts(info.history, origin),  # type: ignore[arg-type]
        )
