"""A request, resolved against the data and the disk as they are now, and the key that its result is found by."""

from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import msgspec

from fsl_core.base.device import pick_compute
from fsl_core.base.errors import UserError
from fsl_core.base.settings import Settings
from fsl_core.base.storage import file_digest, fingerprint
from fsl_core.classifier.info import MODEL
from fsl_core.data.annotations.marks import marks_identity
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import STORED, Features
from fsl_core.encoders.names import load_encoder
from fsl_core.encoders.networks.checkpoint import CheckpointRef
from fsl_core.encoders.networks.tensor_files import read_info
from fsl_core.methods.method import Needs
from fsl_core.methods.registry import load_plugins, parse_method
from fsl_core.specs.assess import AssessmentSpec
from fsl_core.specs.classifier import PredictionSpec
from fsl_core.specs.compare import ComparisonSpec
from fsl_core.specs.data import DataSpec
from fsl_core.specs.diagnose import DiagnosisSpec
from fsl_core.specs.encode import EncodingSpec
from fsl_core.specs.export import ExportSpec
from fsl_core.specs.report import ReportSpec
from fsl_core.specs.training import EstimateSpec, TrainingSpec
from fsl_core.studies.assess.planning import filled_assessment, read_outs, usual_class
from fsl_core.studies.compare.compare import Checkpoints, plan_comparison
from fsl_core.studies.diagnose.run import filled_diagnosis
from fsl_core.training.train import Training

RELEASE = version("fewshot-explorer")


Spec = (
    EncodingSpec
    | AssessmentSpec
    | ComparisonSpec
    | DiagnosisSpec
    | ReportSpec
    | PredictionSpec
    | ExportSpec
    | TrainingSpec
    | EstimateSpec
)


class Inputs(msgspec.Struct, frozen=True):
    """The content behind the names in a request. What a result does not depend on stays empty."""

    items: str = ""
    labels: str = ""
    """With `items`, of the data as it was read. The filter and the label edits are in the DataSpec."""
    encoders: dict[str, str] = {}
    checkpoints: dict[str, CheckpointRef] = {}
    plugins: tuple[str, ...] = ()
    model: str = ""
    arithmetic: str = ""
    release: str = ""
    marks: str = ""
    """Of the masks and boxes, where patches are read."""


class Request(msgspec.Struct, frozen=True):
    data: DataSpec
    spec: Spec
    inputs: Inputs
    """Empty in a request that version 1 stored, which is therefore never taken for a present one."""

    @property
    def kind(self) -> str:
        """encode, assess, compare, diagnose, report, predict, export, train or estimate"""
        return str(self.spec.__struct_config__.tag)

    @property
    def key(self) -> str:
        """Equal keys give equal results. No other identity of a result exists."""
        return fingerprint(self)

    def changes_from(self, earlier: "Request") -> list[str]:
        """What differs, in a user's words."""
        now, then = self.inputs, earlier.inputs
        if now.release != then.release:
            return ["the release of Few-Shot Explorer"]
        differs = {
            "the settings": self.spec != earlier.spec,
            "the filter": self.data.where != earlier.data.where,
            "the images": now.items != then.items,
            "the labels": (now.labels, self.data.edits) != (then.labels, earlier.data.edits),
            "the masks or boxes": now.marks != then.marks,
            "the encoders": now.encoders != then.encoders,
            "the checkpoints": now.checkpoints != then.checkpoints,
            "the plugins": now.plugins != then.plugins,
            "the classifier": now.model != then.model,
            "the device": now.arithmetic != then.arithmetic,
        }
        found = [what for what, changed in differs.items() if changed]
        return found or ([] if self.key == earlier.key else ["where or how the data is read"])


def resolve(dataset: Dataset, spec: Spec, settings: Settings, recorded: Checkpoints | None = None) -> Request:
    """Fill in what the spec leaves out, and look up the content of all that it names. Nothing is encoded or run.

    Resolving a resolved request gives the same key unless an input has changed. `recorded` is `plan_comparison`'s.
    """
    spec, inputs = _own_inputs(dataset, spec, settings, recorded)
    if isinstance(spec, ExportSpec):  # it reads no data, and always runs on the CPU
        return Request(DataSpec(""), spec, msgspec.structs.replace(inputs, release=RELEASE))
    device, dtype = pick_compute(settings)
    reads_labels = not isinstance(spec, EncodingSpec | PredictionSpec)
    inputs = msgspec.structs.replace(
        inputs,
        items=dataset.whole.items.identity,
        labels=dataset.whole.labels_identity if reads_labels or dataset.spec.where else "",  # a filter reads them too
        arithmetic=f"{device.type} {dtype}",
        release=RELEASE,
    )
    return Request(dataset.spec if reads_labels else msgspec.structs.replace(dataset.spec, edits={}), spec, inputs)


def _own_inputs(dataset: Dataset, spec: Spec, settings: Settings, recorded: Checkpoints | None) -> tuple[Spec, Inputs]:
    def encoders(*names: str | None) -> dict[str, str]:
        features = [Features.of(dataset, name, settings) for name in names]
        return {own.name: own.identity for own in features}

    match spec:
        case EncodingSpec():
            return spec, Inputs(encoders=encoders(spec.encoder))
        case AssessmentSpec():
            assessment = filled_assessment(dataset, spec, settings)
            marks = marks_identity(dataset) if usual_class(dataset, assessment) else ""
            return assessment, Inputs(
                encoders=encoders(*read_outs(dataset, assessment, settings).values()), marks=marks
            )
        case DiagnosisSpec():
            return filled_diagnosis(dataset, spec, settings), Inputs(encoders=encoders(spec.encoder))
        case ComparisonSpec():
            return _comparison(dataset, spec, settings, recorded)
        case ReportSpec():
            comparison, inputs = _comparison(dataset, spec.comparison, settings, recorded)
            asked = spec.assessment
            if asked:
                with suppress(UserError):  # the report says why it has no assessment
                    filled, own = _own_inputs(dataset, asked, settings, recorded)
                    assert isinstance(filled, AssessmentSpec)
                    both, marks = inputs.encoders | own.encoders, inputs.marks or own.marks
                    asked, inputs = filled, msgspec.structs.replace(inputs, encoders=both, marks=marks)
            return ReportSpec(comparison, spec.against and dataset.column(spec.against), asked), inputs
        case PredictionSpec():
            names = read_info(Path(spec.model), MODEL).encoder_names(spec.encoder)
            used = encoders(*names) if dataset.has_images and names != [STORED] else {}
            model = file_digest(Path(spec.model))
            return spec, Inputs(encoders=used, plugins=load_plugins(settings.plugins), model=model)
        case ExportSpec():
            names = read_info(Path(spec.model), MODEL).encoder_names(spec.encoder)
            identities = {name: load_encoder(name, settings).identity for name in names}
            return spec, Inputs(encoders=identities, model=file_digest(Path(spec.model)))
        case TrainingSpec():
            training = Training(dataset, spec, settings).setup.spec
            if spec.network != "encoder":
                return training, Inputs(encoders=encoders(spec.encoder))
            return training, Inputs(encoders=encoders(spec.teacher) if spec.teacher else {})
        case EstimateSpec():
            return spec, _own_inputs(dataset, spec.training, settings, recorded)[1]


def _comparison(
    dataset: Dataset, spec: ComparisonSpec, settings: Settings, recorded: Checkpoints | None
) -> tuple[ComparisonSpec, Inputs]:
    plan = plan_comparison(dataset, spec, settings, recorded)
    encoders = {features.name: features.identity for features in plan.features}
    plugins = load_plugins(settings.plugins)
    reads_patches = any(Needs.PATCHES in parse_method(entry).needs for entry in plan.spec.methods or ())
    marks = marks_identity(dataset) if reads_patches else ""
    return plan.spec, Inputs(encoders=encoders, checkpoints=plan.checkpoints, plugins=plugins, marks=marks)
