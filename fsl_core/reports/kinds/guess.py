"""A model's guesses for the images without a label."""

from pathlib import Path

from fsl_core.figures.origin import Origin
from fsl_core.reports.kinds.predict import PredictKind, save_predictions
from fsl_core.reports.requests import Inputs, Kind, ResultView, Watch
from fsl_core.specs.request import GuessSpec
from fsl_core.studies.guess.guesses import NO_ACCURACY, Guesses, guess, guess_encoders


class GuessKind(Kind[GuessSpec]):
    uses_all_cores = True

    def resolve(self) -> tuple[GuessSpec, Inputs]:
        return self.spec, Inputs(encoders=self.encoders(*guess_encoders(self.dataset, self.spec, self.settings)))

    def run(self) -> Guesses:
        return guess(self.dataset, self.spec, self.settings, self.progress)

    def store(self, folder: Path, watch: Watch) -> None:
        save_predictions(folder, self.run().table)

    load = staticmethod(PredictKind.load)

    @staticmethod
    def view(guesses: Guesses) -> ResultView:
        counts = ", ".join(f"{name} {count:,}" for name, count in guesses.counts.items())
        return ResultView(
            summary=f"Guesses for {guesses.data}: {counts}. {NO_ACCURACY}",
            sentences=(),
            header=("guess", "images"),
            rows=[(name, f"{count:,}") for name, count in guesses.counts.items()],
            caption="Guessed from the classes' names alone.",
            origin=Origin(guesses.data, (guesses.model.info.encoder.name,)),
            notes=guesses.notes,
            frame=guesses.table,
            charts=dict,
        )
