"""A saved classifier, fitted again with a person's corrections."""

from pathlib import Path

from fsl_core.base.storage import file_digest
from fsl_core.classifier.model import Model, load_model
from fsl_core.methods.registry import load_plugins
from fsl_core.reports.kinds.fit import FitKind, save_fit
from fsl_core.reports.requests import Inputs, Kind, Watch
from fsl_core.specs.request import RefitSpec
from fsl_core.studies.review.refit import refit_model


class RefitKind(Kind[RefitSpec]):
    takes_items_as_found = True
    checked_after = False

    def resolve(self) -> tuple[RefitSpec, Inputs]:
        return self.spec, Inputs(plugins=load_plugins(self.settings.plugins), model=file_digest(Path(self.spec.model)))

    def run(self) -> Model:
        spec, model = self.spec, load_model(self.spec.model)
        return refit_model(model, self.dataset, spec.label, spec.encoder, spec.seed, self.settings, self.progress)

    def store(self, folder: Path, watch: Watch) -> None:
        save_fit(folder, self.run(), [])

    load = staticmethod(FitKind.load)
