"""An estimate of how many seconds a training would take."""

from pathlib import Path

import msgspec

from fsl_core.base.formats import Format
from fsl_core.reports.kinds.train import TrainKind
from fsl_core.reports.requests import Inputs, Kind, Watch
from fsl_core.specs.request import EstimateSpec
from fsl_core.training.train import Training


class _Estimate(msgspec.Struct):
    seconds: float


_ESTIMATE = Format("estimate", _Estimate, formerly="results")


class EstimateKind(Kind[EstimateSpec]):
    checked_after = False

    def resolve(self) -> tuple[EstimateSpec, Inputs]:
        return self.spec, TrainKind(self.dataset, self.spec.training, self.settings).resolve()[1]

    def run(self) -> float:
        return Training(self.dataset, self.spec.training, self.settings).estimate()

    def store(self, folder: Path, watch: Watch) -> None:
        _ESTIMATE.save(folder / "estimate.json", _Estimate(self.run()))

    @staticmethod
    def load(folder: Path) -> float:
        return _ESTIMATE.load(folder / "estimate.json").seconds
