"""From a saved classifier to an ONNX file that has been checked against it."""

import json
import math
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from fsl_core.base.errors import UserError, install_command, listing
from fsl_core.base.progress import Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.classifier.info import ModelInfo
from fsl_core.classifier.model import load_model
from fsl_core.classifier.onnx.answers import Answers
from fsl_core.classifier.trust.decisions import threshold_of
from fsl_core.classifier.trust.notices import percent
from fsl_core.classifier.trust.review import check_precision
from fsl_core.classifier.trust.shift import MOST_JUDGED
from fsl_core.data.opening import open_in_memory
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.embeddings.features import STORED
from fsl_core.encoders.modules import is_module_name
from fsl_core.methods.registry import split_text
from fsl_core.specs.data import DataSpec
from fsl_core.specs.request import ExportSpec

METHODS = ("blend", "auto", "protonet", "subspace", "simplex", "fsn", "tfh", "zero-shot", "ridge-names")
_LIBRARIES = ("onnx", "onnxscript", "onnxruntime")
_PRODUCER = "fewshot-explorer"
_VERSION = 2  # of the file's inputs, outputs and metadata
_MOST_BYTES = 2**31 - 2**26  # one ONNX file holds 2 GiB, and the fitted method needs some of it


@dataclass(frozen=True)
class Exported:
    content: bytes
    outputs: tuple[str, ...]
    checked: int
    """The images on which it was compared with the model."""
    largest_difference: float
    """The largest gap in any probability on those images."""
    notes: tuple[str, ...]


def check_exportable(info: ModelInfo) -> None:
    """Refuse, before any work, what no ONNX file can hold."""
    if (method := split_text(info.method)[0].lower()) not in METHODS:
        raise UserError(f"The method {method} cannot be exported. Fit the model with one of: {listing(METHODS)}.")
    if info.encoder.name == STORED:
        raise UserError("This model was fitted on stored vectors, so it has no encoder to export. Fit it on images.")
    if modules := [encoder.name for encoder in info.encoders if is_module_name(encoder.name)]:
        raise UserError(f"{modules[0]} is a module from Python, and cannot be exported. Use a named encoder.")
    if missing := [name for name in _LIBRARIES if not find_spec(name)]:
        raise UserError(f"Exporting needs {listing(missing)}. Install with: {install_command(' '.join(missing))}")


def run_export(spec: ExportSpec, settings: Settings, progress: Progress) -> Exported:
    """Convert a saved classifier, and check the file. It works on the CPU and in float32, as the file will."""
    model = load_model(spec.model)
    check_exportable(model.info)
    check_precision(spec.precision)
    import onnx

    from fsl_core.classifier.onnx.checking import largest_difference, probe_images
    from fsl_core.classifier.onnx.graph import traced

    progress("Running the model on test pictures", 0, 1)
    notes, images = notes_for(model.info, spec.precision), probe_images(model.info.reading)
    settings = replace(settings, device="cpu", float32=True)
    probes = open_in_memory(images, None, DataSpec(""), settings, silent)
    embeddings = model.embed(probes, spec.encoder, settings, silent)
    _check_size(embeddings)
    expected = model.predict_embedded(embeddings, spec.unknown, spec.precision)
    answers = Answers(model, embeddings.take(np.array([0])), spec)

    progress("Converting to ONNX", 0, 1)
    try:
        file = traced(answers)
    except RuntimeError as error:  # which torch's own errors of export are
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise UserError(f"{embeddings.name} cannot be converted to ONNX ({cause}). Use another encoder.") from error
    onnx.helper.set_model_props(file, _metadata(answers, notes))
    file.producer_name = _PRODUCER
    content = file.SerializeToString()

    progress("Checking the file against the model", 0, 1)
    difference = largest_difference(content, images, expected, model.classes)
    return Exported(content, tuple(output.name for output in file.graph.output), len(images), difference, notes)


def notes_for(info: ModelInfo, precision: float) -> tuple[str, ...]:
    """What the user of the file must know that its outputs do not say."""
    notes = []
    if info.reading.context is not None:
        notes.append(
            f"It takes one box at a time. Crop each with {info.reading.context:.0%} of its size added on each side."
        )
    if threshold_of(info, precision) == math.inf:
        notes.append(f"Its decision is always review: the model cannot promise a precision of {percent(precision)}.")
    return tuple(notes)


def is_exported(path: Path) -> bool:
    """Whether `run_export` made the file. The producer's name is among its first fields."""
    with path.open("rb") as file:
        return _PRODUCER.encode() in file.read(32)


def _check_size(embeddings: Embeddings) -> None:
    networks = {part.encoder.network(part.compute) for part in embeddings.encodings if part.encoder.build}
    if (size := sum(weights.nbytes for network in networks for weights in network.parameters())) > _MOST_BYTES:
        raise UserError(f"{embeddings.name} has {size / 1e9:.1f} GB of weights, too many for one ONNX file of 2 GiB.")


def _metadata(answers: Answers, notes: tuple[str, ...]) -> dict[str, str]:
    """Each value is JSON."""
    info = answers.model.info
    values: dict[str, object] = {
        "format": "fewshot-onnx",
        "version": _VERSION,
        "classes": answers.classes,
        "notes": notes,
        "precision": answers.spec.precision,
        "side": max(encoding.encoder.preprocessing.size for encoding in answers.example.encodings),
        "batch": MOST_JUDGED,
        "margin": info.reading.context,
        "channels": info.reading.channels,
        "intensity": info.reading.intensity,
        "dicom_scale": info.reading.full_scale,
        "windows": not info.reading.intensity_asked,
    }
    if info.defects:
        values |= {"good": info.defects.good, "threshold": info.defects.threshold}
        values |= {"also_good": info.defects.also_good} if info.defects.also_good else {}
    return {name: json.dumps(value) for name, value in values.items()}
