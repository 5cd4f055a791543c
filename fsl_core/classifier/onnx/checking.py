"""Run an exported file beside the model that it came from."""

import numpy as np
import onnxruntime
import pandas as pd
from PIL import Image

from fsl_core.base.errors import UserError
from fsl_core.classifier.onnx.answers import PROBABILITIES
from fsl_core.classifier.onnx.wrapping import IMAGE
from fsl_core.classifier.predictions import DEFECT_SCORE, PROBABILITY, UNLIKENESS
from fsl_core.data.demo import FRUITS, render
from fsl_core.data.reading import PixelReading

_SIZES = ((640, 480), (224, 224), (97, 301), (31, 24), (500, 120), (300, 333))  # larger and smaller than any input
_GRAIN = 12  # levels of noise, without which a wrong way of resizing would hardly show
# The model's own features have passed through a cache in half precision.
_ABSOLUTE, _RELATIVE = 0.05, 0.02
_LEAST = 1e-30  # a probability that float32 still holds


def probe_images(reading: PixelReading) -> list[np.ndarray]:
    """Seeded pictures, each uint8 [height, width, band], with the bands that `reading` needs."""
    needed = max(reading.bands or (1,))
    colours = np.arange(3 if needed <= 3 else needed + 1) % 3  # four would be taken for colours and alpha
    generator, images = np.random.default_rng(0), []
    for fruit, size in zip(FRUITS.values(), _SIZES, strict=False):
        smooth = np.asarray(render(fruit, 1.0, generator).resize(size, Image.Resampling.BILINEAR))[..., colours]
        images.append((smooth + generator.normal(0, _GRAIN, smooth.shape)).clip(0, 255).astype(np.uint8))
    return images


def largest_difference(content: bytes, images: list[np.ndarray], expected: pd.DataFrame, classes: list[str]) -> float:
    """The largest gap in a probability between the file and the model's `expected` ones. A wide gap is refused.

    Logarithms are compared, so that two answers do not agree merely by both being sure.
    """
    answers = _answers(content, images)
    found = answers[PROBABILITIES]
    wanted = expected[[PROBABILITY + name for name in classes]].to_numpy() if len(classes) > 1 else found
    pairs = {"log-probability": (np.log(found.clip(_LEAST)), np.log(wanted.clip(_LEAST)))}
    for name in (DEFECT_SCORE, UNLIKENESS):
        if name in answers:
            pairs[name] = answers[name], expected[name].fillna(0).to_numpy()
    for name, (exported, original) in pairs.items():
        if not np.allclose(exported, original, _RELATIVE, _ABSOLUTE):
            raise UserError(
                f"The ONNX file does not give the model's own answers: a {name} differs by "
                f"{np.abs(exported - original).max():.2g}. Nothing was written. Fit with another encoder or method."
            )
    return float(np.abs(found - wanted).max())


def _answers(content: bytes, images: list[np.ndarray]) -> dict[str, np.ndarray]:
    """Each output by its name, [image, ...]."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors are raised, and need not be printed too
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        answers = [session.run(None, {IMAGE: image}) for image in images]
    except Exception as error:  # its exceptions share no other base
        raise UserError(f"onnxruntime cannot run this model ({error}). Upgrade it, or use another encoder.") from error
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, map(np.array, zip(*answers, strict=True)), strict=True))
