"""A report: an assessment, a comparison and a diagnosis on one page."""

import shutil
from contextlib import suppress
from pathlib import Path

from fsl_core.base.errors import UserError
from fsl_core.reports.kinds.assess import AssessKind
from fsl_core.reports.kinds.compare import CompareKind
from fsl_core.reports.kinds.diagnose import DiagnoseKind
from fsl_core.reports.report import PAGE, Report, compose_report
from fsl_core.reports.requests import Inputs, Kind, Watch
from fsl_core.specs.request import DiagnosisSpec, ReportSpec


class ReportKind(Kind[ReportSpec]):
    def resolve(self) -> tuple[ReportSpec, Inputs]:
        dataset, assessment, against = self.dataset, self.spec.assessment, self.spec.against
        comparison, inputs = CompareKind(dataset, self.spec.comparison, self.settings).resolve()
        if assessment:
            with suppress(UserError):  # the report says why it has no assessment
                assessment, assessed = AssessKind(dataset, assessment, self.settings).resolve()
                inputs = inputs.joined(assessed)
        return ReportSpec(comparison, against and dataset.column(against), assessment), inputs

    def run(self) -> Report:
        dataset, settings, progress, asked = self.dataset, self.settings, self.progress, self.spec.comparison
        diagnosed = DiagnosisSpec(asked.label, self.spec.against, next(iter(asked.encoders or ()), None), asked.seed)
        diagnosing = DiagnoseKind(dataset, diagnosed, settings, progress)
        diagnosing.resolve()  # a mistake in it is named before the comparison runs
        comparison = CompareKind(dataset, asked, settings, progress).run()
        diagnosis = diagnosing.run()
        answer, why_not = None, ""
        if self.spec.assessment:
            try:
                answer = AssessKind(dataset, self.spec.assessment, settings, progress).run().answer
            except UserError as error:
                why_not = str(error)
        return compose_report(dataset, comparison, diagnosis, settings, progress, answer, why_not)

    def store(self, folder: Path, watch: Watch) -> None:
        self.run().write(folder / "report", overwrite=True)
        shutil.make_archive(str(folder / "report"), "zip", folder, "report")

    @staticmethod
    def load(folder: Path) -> tuple[Path, Path]:
        """The page, and the archive of it with its figures, tables and record."""
        return folder / "report" / PAGE, folder / "report.zip"
