"""The request for a report."""

import msgspec

from fsl_core.specs.assess import AssessmentSpec
from fsl_core.specs.compare import ComparisonSpec


class ReportSpec(msgspec.Struct, frozen=True, tag="report", tag_field="kind"):
    """An assessment, a comparison, and the diagnosis of its task with its first encoder."""

    comparison: ComparisonSpec
    against: str | None = None
    assessment: AssessmentSpec | None = None
