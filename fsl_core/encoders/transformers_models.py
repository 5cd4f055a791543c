"""Encoders from the hub's transformers models, with the preprocessing of their own image processors."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fsl_core.base.device import out_of_memory
from fsl_core.base.errors import UserError, first_line, listing
from fsl_core.base.schema import Json
from fsl_core.base.storage import file_digest, fingerprint
from fsl_core.encoders.encoder import Encoder, Preprocessing, marked
from fsl_core.encoders.hub import ALIASES, NoSuchFile, canonical_name, fetch, fetch_json, is_cached
from fsl_core.encoders.networks.transformers_backbones import TransformersBackbone, backbone_of, unsupported

_UNUSED = ("mask_token", "num_batches_tracked")  # weights that no pass in evaluation mode reads
_WHOLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
_PROBE_SIZE = 224
_ONCE_MISREAD = ("vit_mae", "ijepa")  # like BGR models, the first release gave other vectors for these


def transformers_encoder(name: str, repository: str) -> Encoder:
    """A transformers image model, under the name that the user gave."""
    folder = fetch(repository, "config.json").parent
    family = fetch_json(repository, "config.json").get("model_type")
    stated = _stated(fetch_json(repository, "preprocessor_config.json"))
    weights = _weights_digest(repository)
    canonical = canonical_name(f"hf:{repository}")
    if stated and canonical in ALIASES:  # known to be right, and transformers takes seconds to import
        preprocessing, reads_bgr = stated, False
    else:
        preprocessing, reads_bgr = _measured_preprocessing(repository, folder, stated)
    if reads_bgr or family in _ONCE_MISREAD:
        weights = marked(weights)
    build = partial(_backbone, repository, folder, reads_bgr)
    return Encoder(name, weights, preprocessing, build, canonical_name=canonical)


def _weights_digest(repository: str) -> str:
    """Download the weights, and return the digest of their file or of all their shards."""
    if is_cached(repository, _WHOLE) or not is_cached(repository, _INDEX):
        with suppress(NoSuchFile):
            return file_digest(fetch(repository, _WHOLE))
    try:
        shards = sorted(set(fetch_json(repository, _INDEX)["weight_map"].values()))
    except NoSuchFile as error:
        raise unsupported(repository, "it has no safetensors weights") from error
    return fingerprint([file_digest(fetch(repository, shard)) for shard in shards])


def _stated(config: Json) -> Preprocessing | None:
    """The preprocessing that the usual fields of a processor's configuration state, if they give a size."""
    size = (config.get("do_center_crop", True) and config.get("crop_size")) or config.get("size")
    side = size.get("height") or size.get("shortest_edge") if isinstance(size, dict) else size
    if not isinstance(side, int):
        return None
    statistics = config if config.get("do_normalize", True) else {"image_mean": (0, 0, 0), "image_std": (1, 1, 1)}
    mean, std = (statistics.get(key) or 0.5 for key in ("image_mean", "image_std"))
    return Preprocessing(side, _per_channel(mean), _per_channel(std))


def _per_channel(value: float | Sequence[float]) -> tuple[float, ...]:
    return tuple(value) if isinstance(value, Sequence) else (value,) * 3


def _measured_preprocessing(repository: str, folder: Path, stated: Preprocessing | None) -> tuple[Preprocessing, bool]:
    """The preprocessing, and whether the channels are in BGR order.

    Both are read off what the model's processor does to black, white and red, which covers every family's options.
    """
    pictures = [Image.new("RGB", (_PROBE_SIZE, _PROBE_SIZE), colour) for colour in ("black", "white", "red")]
    try:
        processor = _transformers().AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        output = processor(pictures, return_tensors="pt")
        values = output["pixel_values"].double().numpy()
    except (ValueError, OSError, TypeError, ImportError, KeyError) as error:
        raise unsupported(repository, f"its image processor does not run ({first_line(error)})") from error
    if "spatial_shapes" in output:  # [image, patch, height × width × channel]
        side, colours = int(output["spatial_shapes"][0, 0]) * math.isqrt(values.shape[2] // 3), values[:, 0, :3]
    elif values.ndim == 4 and values.shape[1] == 3:
        side, colours = values.shape[2], values[:, :, values.shape[2] // 2, values.shape[3] // 2]
    else:
        raise unsupported(repository, f"it takes pixels of the shape {list(values.shape[1:])}")
    reads_bgr = bool(np.isclose(colours[2, 2], colours[1, 2]))
    black, white, _ = colours[:, ::-1] if reads_bgr else colours
    mean, std = -black / (white - black), 1 / (white - black)
    if stated and stated.size == side and np.allclose([stated.mean, stated.std], [mean, std], atol=1e-4):
        return stated, reads_bgr
    mean, std = (tuple((values.round(5) + 0).tolist()) for values in (mean, std))  # adding 0 turns -0.0 into 0.0
    return Preprocessing(side, mean, std), reads_bgr


def _backbone(repository: str, folder: Path, reads_bgr: bool) -> TransformersBackbone:
    try:
        model, loading = _transformers().AutoModel.from_pretrained(
            folder, output_loading_info=True, trust_remote_code=False, dtype="float32"
        )
    except (ValueError, OSError, RuntimeError) as error:
        if out_of_memory(error):
            raise UserError(f"{repository} does not fit into memory. Choose a smaller encoder.") from error
        raise unsupported(repository, f"transformers cannot load it ({first_line(error)})") from error
    if model.config.is_encoder_decoder:
        raise unsupported(repository, f"a {model.config.model_type} model decodes its image into something else")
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
    return backbone_of(net, repository, reads_bgr)


def _transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers
