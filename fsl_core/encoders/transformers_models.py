"""Encoders from the hub's transformers models, with the preprocessing of their own image processors."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from fsl_core.base.device import out_of_memory
from fsl_core.base.errors import UserError, first_line, listing
from fsl_core.base.schema import Json
from fsl_core.base.storage import file_digest, fingerprint
from fsl_core.encoders.encoder import BUILDING, Encoder, Preprocessing
from fsl_core.encoders.hub import ALIASES, NoSuchFile, canonical_name, fetch, fetch_json, is_cached
from fsl_core.encoders.networks.transformers_backbones import (
    TransformersBackbone,
    UnmaskedBackbone,
    backbone_of,
    has_class_token,
)

_UNUSED = ("mask_token", "num_batches_tracked")  # weights that no pass in evaluation mode reads
_WHOLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
_PROBE_SIZE = 224


class _Processing(NamedTuple):
    preprocessing: Preprocessing
    reads_bgr: bool = False


def transformers_encoder(name: str, repository: str) -> Encoder:
    """A transformers image model, under the name that the user gave."""
    folder = fetch(repository, "config.json").parent
    stated = _stated(fetch_json(repository, "preprocessor_config.json"))
    weights = _weights_digest(repository)
    canonical = canonical_name(f"hf:{repository}")
    if stated and canonical in ALIASES:  # known to be right, and transformers takes seconds to import
        return Encoder(name, weights, stated, partial(_backbone, repository, folder, False), canonical_name=canonical)
    preprocessing, reads_bgr = _processing(repository, folder, stated)
    build = partial(_backbone, repository, folder, reads_bgr)
    with BUILDING, torch.random.fork_rng(devices=[]):
        # An identity must change with the vectors, and not otherwise, since stored models are matched by it.
        if _needs_more_than_its_first_token(repository, build(), preprocessing.size) or reads_bgr:
            weights = fingerprint(weights, "as its family reads it")
    return Encoder(name, weights, preprocessing, build, canonical_name=canonical)


def _weights_digest(repository: str) -> str:
    """Of the one file, or of all its shards, once they are in the cache."""
    if is_cached(repository, _WHOLE) or not is_cached(repository, _INDEX):
        with suppress(NoSuchFile):
            return file_digest(fetch(repository, _WHOLE))
    try:
        shards = sorted(set(fetch_json(repository, _INDEX)["weight_map"].values()))
    except NoSuchFile as error:
        raise _unsupported(repository, "it has no safetensors weights") from error
    return fingerprint([file_digest(fetch(repository, shard)) for shard in shards])


def _stated(config: Json) -> Preprocessing | None:
    """What the usual fields of a processor's file say."""
    size = (config.get("do_center_crop", True) and config.get("crop_size")) or config.get("size")
    side = size.get("height") or size.get("shortest_edge") if isinstance(size, dict) else size
    if not isinstance(side, int):
        return None
    statistics = config if config.get("do_normalize", True) else {"image_mean": (0, 0, 0), "image_std": (1, 1, 1)}
    mean, std = (statistics.get(key) or 0.5 for key in ("image_mean", "image_std"))
    return Preprocessing(side, *(tuple(own) if isinstance(own, Sequence) else (own,) * 3 for own in (mean, std)))


def _processing(repository: str, folder: Path, stated: Preprocessing | None) -> _Processing:
    """What the model's own processor does to black, white and red, which covers every family's private options."""
    pictures = [Image.new("RGB", (_PROBE_SIZE, _PROBE_SIZE), colour) for colour in ("black", "white", "red")]
    try:
        processor = _transformers().AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        output = processor(pictures, return_tensors="pt")
        values = output["pixel_values"].double().numpy()
    except (ValueError, OSError, TypeError, ImportError, KeyError) as error:
        raise _unsupported(repository, f"its image processor does not run ({first_line(error)})") from error
    if "spatial_shapes" in output:  # [image, patch, height × width × channel]
        side, colours = int(output["spatial_shapes"][0, 0]) * math.isqrt(values.shape[2] // 3), values[:, 0, :3]
    elif values.ndim == 4 and values.shape[1] == 3:
        side, colours = values.shape[2], values[:, :, values.shape[2] // 2, values.shape[3] // 2]
    else:
        raise _unsupported(repository, f"it takes pixels of the shape {list(values.shape[1:])}")
    reads_bgr = bool(np.isclose(colours[2, 2], colours[1, 2]))
    black, white, _ = colours[:, ::-1] if reads_bgr else colours
    mean, std = -black / (white - black), 1 / (white - black)
    if stated and stated.size == side and np.allclose([stated.mean, stated.std], [mean, std], atol=1e-4):
        return _Processing(stated, reads_bgr)
    return _Processing(Preprocessing(side, *(tuple((own.round(5) + 0).tolist()) for own in (mean, std))), reads_bgr)


def _backbone(repository: str, folder: Path, reads_bgr: bool) -> TransformersBackbone:
    try:
        model, loading = _transformers().AutoModel.from_pretrained(
            folder, output_loading_info=True, trust_remote_code=False, dtype="float32"
        )
    except (ValueError, OSError, RuntimeError) as error:
        if out_of_memory(error):
            raise UserError(f"{repository} does not fit into memory. Choose a smaller encoder.") from error
        raise _unsupported(repository, f"transformers cannot load it ({first_line(error)})") from error
    if model.config.is_encoder_decoder:
        raise _unsupported(repository, f"a {model.config.model_type} model decodes its image into something else")
    net = getattr(model, "vision_model", model)
    prefix = "" if net is model else "vision_model."
    missing = sorted(key.removeprefix(prefix) for key in loading["missing_keys"] if key.startswith(prefix))
    if any(key.startswith("pooler.") for key in missing):
        net.pooler = None  # a classifier's checkpoint has none, and a random one would scramble the class token
    if needed := [key for key in missing if not key.startswith("pooler.") and not key.endswith(_UNUSED)]:
        raise UserError(
            f"The checkpoint of {repository} lacks {len(needed):,} of its model's weights, which would be random: "
            f"{listing(needed, 3)}. Choose another encoder."
        )
    return backbone_of(net, reads_bgr)


@torch.no_grad()
def _needs_more_than_its_first_token(repository: str, backbone: TransformersBackbone, size: int) -> bool:
    """Whether it masks its patches, or has neither a class token nor a pooled output. One that fails is refused."""
    family = backbone.net.config.model_type
    try:
        output = backbone.eval().output(torch.zeros(1, 3, size, size))
        hidden = output.last_hidden_state
    except (ValueError, TypeError, RuntimeError, AttributeError, IndexError) as error:
        why = f"a {family} model gives no features for one image of {size} pixels ({first_line(error)})"
        raise _unsupported(repository, why) from error
    if hidden.ndim not in (3, 4):
        raise _unsupported(repository, f"a {family} model gives features of the shape {list(hidden.shape[1:])}")
    only_patches = getattr(output, "pooler_output", None) is None and hidden.ndim == 3 and not has_class_token(hidden)
    return only_patches or isinstance(backbone, UnmaskedBackbone)


def _transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def _unsupported(repository: str, why: str) -> UserError:
    return UserError(f"{repository} cannot be an encoder: {why}. Choose another, or give embed your own module.")
