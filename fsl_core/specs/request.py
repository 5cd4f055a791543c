"""Every kind of request. To add one, add its spec to `Spec`, and a module named after its tag to reports/kinds."""

from fsl_core.specs.assess import AssessmentSpec
from fsl_core.specs.classifier import FitSpec, PredictionSpec
from fsl_core.specs.compare import ComparisonSpec
from fsl_core.specs.diagnose import DiagnosisSpec
from fsl_core.specs.encode import EncodingSpec
from fsl_core.specs.export import ExportSpec
from fsl_core.specs.report import ReportSpec
from fsl_core.specs.training import EstimateSpec, TrainingSpec

Spec = (
    EncodingSpec
    | AssessmentSpec
    | ComparisonSpec
    | DiagnosisSpec
    | ReportSpec
    | FitSpec
    | PredictionSpec
    | ExportSpec
    | TrainingSpec
    | EstimateSpec
)


def kind_name(spec: Spec) -> str:
    """The spec's tag, such as "compare"."""
    return str(spec.__struct_config__.tag)
