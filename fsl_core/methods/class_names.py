"""What the classes' names say about an image, by an encoder that has a text side.

With the unit vectors t of a class's text and q of an image, the class's logit is 100 · tᵀ(q − μ). Taking away the
images' mean μ cancels a text's liking for all of them, and leaves a class whose name says nothing at 0.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fsl_core.base.settings import Settings
from fsl_core.encoders.embeddings.texts import embed_texts
from fsl_core.encoders.encoder import Encoder

SHARPNESS = 100.0
"""The factor on the cosines, which is about the one that SigLIP 2 learned."""
_SERIAL = re.compile(r"^[a-z]?\d+[._-]+(?=\D)")  # as in 001.Albatross and n02085620-Chihuahua
_BREAKS = re.compile(r"[\s_./-]+|(?<=[a-z])(?=[A-Z][a-z])")
_WORD = re.compile(r"[a-z]{2,}|[^\W\d_a-z]+")  # outside the Latin alphabet, one letter can be a word
_PLACEHOLDERS = {"class", "cls", "label", "category", "cluster", "group", "type", "id", "folder", "set"}


def name_as_words(name: str) -> str:
    """A class's name as words, or the empty text for one that says nothing, such as `c3`, `14` or `class_2`."""
    words = _BREAKS.sub(" ", _SERIAL.sub("", name)).strip().lower()
    return words if set(_WORD.findall(words)) - _PLACEHOLDERS else ""


def prompt(words: str) -> str:
    """The caption that stands for some words."""
    return f"a photo of {words.strip().rstrip('.')}."


def class_vectors(
    classes: Sequence[str], descriptions: Mapping[str, str], encoder: Encoder, settings: Settings
) -> Tensor | None:
    """Unit vectors [class, dim], with zeros for a class of which nothing is said; None if that is so of all."""
    captions = [_captions(name_as_words(name), descriptions.get(name, "")) for name in classes]
    if not (texts := [text for of_class in captions for text in of_class]):
        return None
    vectors = np.split(embed_texts(texts, encoder, settings), np.cumsum([len(each) for each in captions])[:-1])
    return functional.normalize(torch.from_numpy(np.stack([each.sum(0) for each in vectors])), dim=1)


def _captions(name: str, description: str) -> list[str]:
    """A description is read alone and after the name, since it may replace the name or only add to it."""
    phrases = [description, name and f"{name}, {description}"] if description else [name]
    return [prompt(phrase) for phrase in phrases if phrase]


def name_cosines(images: Tensor, classes: Tensor) -> Tensor:
    """[..., image, class] in float64, from pooled vectors [..., image, dim] and `class_vectors` [..., class, dim]."""
    return functional.normalize(images.double(), dim=-1) @ classes.double().mT


def name_logits(cosines: Tensor, mean: Tensor, sharpness: float = SHARPNESS) -> Tensor:
    """Logits [..., image, class], from `name_cosines` and their `mean` [..., 1, class] over typical images."""
    return sharpness * (cosines - mean)
