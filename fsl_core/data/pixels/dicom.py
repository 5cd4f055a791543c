"""A DICOM file's first frame, as a viewer shows it. No text from its tags leaves this module."""

import io
import logging
import warnings
from dataclasses import replace

import numpy as np
import pydicom
from pydicom import pixels, uid

from fsl_core.base.storage import fingerprint
from fsl_core.data import limits
from fsl_core.data.items import BadImage
from fsl_core.data.pixels import dicom_codecs
from fsl_core.data.pixels.scientific import Raster, TooLarge

# pydicom's complaints quote the tags, which may hold a name.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").propagate = False

_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")


def read_dicom(content: bytes) -> Raster:
    """The first frame's values. Raises BadImage."""
    try:
        tags = pydicom.dcmread(io.BytesIO(content), force=True)
        if not any(name in tags for name in _PIXELS):
            raise BadImage("a DICOM file without pixels, such as a report, or one that is cut short")
        stored = _first_frame(tags)
        raster = _grey(stored, tags) if tags.PhotometricInterpretation.startswith("MONO") else _colour(stored, tags)
        return replace(raster, stack=int(tags.get("NumberOfFrames") or 1) > 1, origin=_origin(tags))
    except BadImage:
        raise
    except Exception:  # its message may quote a tag
        raise BadImage("truncated or damaged DICOM, or compressed in a way that is not read, such as video") from None


def _first_frame(tags: pydicom.Dataset) -> np.ndarray:
    if tags.Rows * tags.Columns > limits.IMAGE_PIXELS:
        raise TooLarge
    if not tags.file_meta.get("TransferSyntaxUID"):  # a file without the standard's header
        explicit = uid.ExplicitVRLittleEndian if tags.original_encoding[1] else uid.ExplicitVRBigEndian
        tags.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if tags.original_encoding[0] else explicit
    syntax = tags.file_meta.TransferSyntaxUID
    plugin = dicom_codecs.PLUGIN if syntax in dicom_codecs.SYNTAXES else ""
    return pixels.pixel_array(tags, index=0, decoding_plugin=plugin)


def _origin(tags: pydicom.Dataset) -> tuple[str, str]:
    """Digests that tell patients and studies apart. An id can be guessed from one, so only pseudonyms are kept."""
    patient = str(tags.get("PatientID") or tags.get("PatientName") or "").strip()
    study = str(tags.get("StudyInstanceUID") or "")
    return patient and fingerprint(patient), study and fingerprint(study)


def _colour(stored: np.ndarray, tags: pydicom.Dataset) -> Raster:
    """An 8-bit image, or the values of a deeper one. pydicom has turned YBR into RGB."""
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        colours = pixels.apply_color_lut(stored, tags)[..., :3]
        # A palette of 8 bits may be stored in 16.
        is_wide = pixels.apply_color_lut(np.arange(2**tags.BitsStored), tags).max() > 255
        stored = (colours >> 8 if is_wide else colours).astype(np.uint8)
    if stored.dtype == np.uint8:
        return Raster(stored, ordinary=True)
    return Raster(stored, full_scale=2.0**tags.BitsStored - 1)


def _grey(stored: np.ndarray, tags: pydicom.Dataset) -> Raster:
    """The values in their modality's unit, such as Hounsfield's, with the highest as white, and with any window."""
    _lift_first_frames_tags(tags)
    values = pixels.apply_modality_lut(stored, tags).astype(np.float32)
    window, full_range = _window(values, tags), _full_range(values, tags)
    if tags.PhotometricInterpretation == "MONOCHROME1" or tags.get("PresentationLUTShape") == "INVERSE":
        values, window = sum(full_range) - values, None if window is None else 1 - window
    if window is None and full_range == (0, 255):
        return Raster(values[..., None].astype(np.uint8), ordinary=True)
    if isinstance(padding := tags.get("PixelPaddingValue"), int):
        ends = np.array([padding, tags.get("PixelPaddingRangeLimit") or padding]).astype(stored.dtype)
        values[(stored >= ends.min()) & (stored <= ends.max())] = np.nan
    if "BitsStored" not in tags:
        return Raster(values[..., None], window=window)
    full_scale = None if _has_unit(tags) else full_range[1]
    return Raster(values[..., None], window=window, full_range=full_range, full_scale=full_scale)


def _has_unit(tags: pydicom.Dataset) -> bool:
    """Whether a value means the same whatever the file's number of bits, as one in Hounsfield's unit does."""
    is_rescaled = (tags.RescaleSlope, tags.RescaleIntercept) != (1, 0) or "ModalityLUTSequence" in tags
    return is_rescaled or tags.get("Modality") in ("CT", "PT")


def _lift_first_frames_tags(tags: pydicom.Dataset) -> None:
    """Put the rescale and the window of an enhanced file's first frame where pydicom seeks them, and drop blanks."""
    for name in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in (tags.get(name) or ())[:1]:
            for item in (*group.get("PixelValueTransformationSequence", ()), *group.get("FrameVOILUTSequence", ())):
                tags.update(item)
    tags.RescaleSlope = tags.get("RescaleSlope") or 1
    tags.RescaleIntercept = tags.get("RescaleIntercept") or 0


def _full_range(values: np.ndarray, tags: pydicom.Dataset) -> tuple[float, float]:
    """The lowest and the highest value that the file's bits could hold; for floats, that they do."""
    if "BitsStored" in tags:
        lowest = -(2 ** (tags.BitsStored - 1)) if tags.PixelRepresentation else 0
        values = pixels.apply_modality_lut(np.array([lowest, lowest + 2**tags.BitsStored - 1]), tags)
    return float(np.nanmin(values)), float(np.nanmax(values))


def _window(values: np.ndarray, tags: pydicom.Dataset) -> np.ndarray | None:
    """Each pixel from 0 to 1, by the file's VOI lookup table or else its first window; None if it has neither."""
    if tags.get("VOILUTSequence") and tags.VOILUTSequence[0].get("LUTData"):
        table = tags.VOILUTSequence[0]
        entries, first, bits = table.LUTDescriptor
        table.LUTDescriptor = [entries, first, 16]  # pydicom counts the entries in the type of their values
        inside = np.rint(values).clip(first, first + (entries or 2**16) - 1).astype(np.int32)
        return pixels.apply_voi(inside, tags) / np.float32(2**bits - 1)
    if tags.get("WindowCenter") is None or np.ravel(tags.get("WindowWidth") or 0)[0] <= 0:
        return None
    scale = tags.group_dataset(0x0028)  # a copy, for which pydicom's result runs from 0 to 1
    for name in ("RescaleSlope", "ModalityLUTSequence"):
        scale.pop(name, None)
    scale.add_new("BitsStored", "US", 1)
    scale.add_new("PixelRepresentation", "US", 0)
    with np.errstate(over="ignore"):
        return pixels.apply_windowing(values, scale)
