"""A report: an assessment, a comparison and a diagnosis on one page."""

import shutil
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from fsl_core.base.errors import UserError
from fsl_core.reports.kinds.assess import AssessKind
from fsl_core.reports.kinds.compare import CompareKind
from fsl_core.reports.kinds.diagnose import DiagnoseKind
from fsl_core.reports.report import PAGE, Report, compose_report
from fsl_core.reports.requests import Inputs, Kind, Watch
from fsl_core.specs.request import DUPLICATES, AssessmentSpec, ComparisonSpec, DiagnosisSpec, ReportSpec


class ReportKind(Kind[ReportSpec]):
    def resolve(self) -> tuple[ReportSpec, Inputs]:
        dataset, against = self.dataset, self.spec.against
        comparison, assessment = _with_one_group(self.spec)
        comparison, inputs = CompareKind(dataset, comparison, self.settings).resolve()
        if assessment:
            with suppress(UserError):  # the report says why it has no assessment
                assessment, assessed = AssessKind(dataset, assessment, self.settings).resolve()
                inputs = inputs.joined(assessed)
        return ReportSpec(comparison, against and dataset.column(against), assessment), inputs

    def run(self) -> Report:
        dataset, settings, progress = self.dataset, self.settings, self.progress
        asked, assessment = _with_one_group(self.spec)
        encoder = next(iter(asked.encoders or ()), None)
        diagnosed = DiagnosisSpec(asked.label, self.spec.against, encoder, asked.seed, asked.group, asked.ignore)
        DiagnoseKind(dataset, diagnosed, settings).resolve()  # a mistake in it is named before the comparison runs
        comparison = CompareKind(dataset, asked, settings, progress).run()
        answer, why_not = None, ""
        if assessment:
            try:
                answer = AssessKind(dataset, assessment, settings, progress).run().answer
                diagnosed = replace(diagnosed, encoder=answer.encoder)  # so that it explains that answer
            except UserError as error:
                why_not = error.notice.text
        diagnosis = DiagnoseKind(dataset, diagnosed, settings, progress).run()
        return compose_report(dataset, comparison, diagnosis, settings, progress, answer, why_not)

    def store(self, folder: Path, watch: Watch) -> None:
        self.run().write(folder / "report", overwrite=True)
        shutil.make_archive(str(folder / "report"), "zip", folder, "report")

    @staticmethod
    def load(folder: Path) -> tuple[Path, Path]:
        """The page, and the archive of it with its figures, tables and record."""
        return folder / "report" / PAGE, folder / "report.zip"


def _with_one_group(spec: ReportSpec) -> tuple[ComparisonSpec, AssessmentSpec | None]:
    """The report's parts, with the comparison's group in both."""
    comparison = spec.comparison
    if spec.assessment and comparison.group not in (None, DUPLICATES):  # an assessment keeps copies apart unasked
        return comparison, replace(spec.assessment, group=comparison.group)
    return comparison, spec.assessment
