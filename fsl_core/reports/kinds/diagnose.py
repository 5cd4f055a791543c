"""A diagnosis of why few-shot learning fails."""

from pathlib import Path

import pandas as pd

from fsl_core.data.dataset import Dataset
from fsl_core.figures.charts import Chart
from fsl_core.figures.diagnostic_charts import finding_charts
from fsl_core.figures.origin import Origin
from fsl_core.reports.requests import Inputs, Kind, ResultView, Watch
from fsl_core.specs.request import DiagnosisSpec
from fsl_core.studies.diagnose.finding import Estimate
from fsl_core.studies.diagnose.run import DIAGNOSIS, Diagnosis, filled_diagnosis, run_diagnosis


class DiagnoseKind(Kind[DiagnosisSpec]):
    def resolve(self) -> tuple[DiagnosisSpec, Inputs]:
        spec = filled_diagnosis(self.dataset, self.spec, self.settings)
        return spec, Inputs(encoders=self.encoders(spec.encoder))

    def run(self) -> Diagnosis:
        return run_diagnosis(self.dataset, self.spec, self.settings, self.progress)

    def store(self, folder: Path, watch: Watch) -> None:
        DIAGNOSIS.save(folder / "diagnosis.json", self.run())

    @staticmethod
    def load(folder: Path) -> Diagnosis:
        return DIAGNOSIS.load(folder / "diagnosis.json")

    @staticmethod
    def view(diagnosis: Diagnosis) -> ResultView:
        findings, cause, data = diagnosis.diagnostics, diagnosis.summary.cause, Dataset.empty(diagnosis.data)

        def charts() -> dict[str, Chart]:
            names = sorted(findings, key=lambda name: name != cause)
            return {key: chart for name in names for key, chart in finding_charts(diagnosis, name, data).items()}

        records = [
            {"diagnostic": name, "hypothesis": finding.hypothesis, "verdict": finding.verdict, "reason": finding.reason}
            | _estimate("figure", finding.figure)
            | _estimate("control", finding.control)
            for name, finding in findings.items()
        ]
        return ResultView(
            summary=f"Diagnosis of '{diagnosis.settings.label}' in {diagnosis.data}: {diagnosis.summary.text}",
            sentences=(diagnosis.summary.text,),
            header=("diagnostic", "hypothesis", "verdict", "reason"),
            rows=[(name, finding.hypothesis, finding.verdict, finding.reason) for name, finding in findings.items()],
            caption="",
            origin=Origin.of_diagnosis(diagnosis, diagnosis.data),
            notes=diagnosis.notes,
            frame=pd.DataFrame(records),
            charts=charts,
        )


def _estimate(name: str, estimate: Estimate | None) -> dict[str, object]:
    if estimate is None:
        return {}
    return {
        f"{name}_name": estimate.name,
        name: estimate.value,
        f"{name}_low": estimate.low,
        f"{name}_high": estimate.high,
    }
