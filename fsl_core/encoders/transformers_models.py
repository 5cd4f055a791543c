"""Encoders from the hub's transformers models, with the preprocessing of their own image processors."""

import inspect
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from torch import Tensor, nn

from fsl_core.base.device import on_out_of_memory, out_of_memory
from fsl_core.base.errors import UserError, first_line, listing
from fsl_core.base.schema import Json
from fsl_core.base.storage import file_digest, fingerprint
from fsl_core.encoders.encoder import BUILDING, Encoder, Preprocessing, corrected_digest
from fsl_core.encoders.hub import ALIASES, NoSuchFile, canonical_name, fetch, fetch_json, is_cached
from fsl_core.encoders.networks.backbones import Activations, Backbone, evenly_spaced, token_grid
from fsl_core.encoders.networks.dinov2 import Dinov2Backbone

_UNUSED = ("mask_token", "num_batches_tracked")  # weights that no pass in evaluation mode reads
_WHOLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
_PROBE_SIZE = 224
_WITH_TEXT_SIDE = "google/siglip2-"  # begins the names of the repositories, which share one way of reading a text
_DINOV2 = re.compile(r"facebook/dinov2-(with-registers-)?(small|base|large|giant)", re.IGNORECASE)
_TEXTS_AT_ONCE = 16
_ONCE_MISREAD = ("vit_mae", "ijepa")  # like BGR models, the first release gave other vectors for these


class TransformersBackbone(Backbone):
    """The vector is the model's own pooled output, or else its class token, or else the mean over its positions."""

    def __init__(self, net: nn.Module, repository: str, reads_bgr: bool) -> None:
        super().__init__(net)
        self.repository, self.reads_bgr = repository, reads_bgr
        self._options: dict[str, bool] = {}

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self._pooled(self._output(images))

    def with_stages(self, images: Tensor) -> Activations:
        output = self._output(images, output_hidden_states=True)
        vectors, maps = self._pooled(output)
        blocks = output.hidden_states[1:]  # the first is what enters the first block
        earlier = (self._as_stage(blocks[index]) for index in evenly_spaced(len(blocks))[:-1])
        return Activations(vectors, maps, (*earlier, maps))

    def _output(self, images: Tensor, **asked: bool) -> Any:
        """What the model itself returns. A model that gives no features for single images is refused."""
        family = self.net.config.model_type
        try:
            output = self.net(**self._inputs(images.flip(1) if self.reads_bgr else images), **self._options, **asked)
            shape = list(output.last_hidden_state.shape[1:])
        except (ValueError, TypeError, RuntimeError, AttributeError, IndexError) as error:
            if out_of_memory(error):
                raise
            why = f"a {family} model gives no features for one image of {images.shape[-1]} pixels ({first_line(error)})"
            raise _unsupported(self.repository, why) from error
        if len(shape) not in (2, 3):
            raise _unsupported(self.repository, f"a {family} model gives features of the shape {shape}")
        return output

    def _inputs(self, images: Tensor) -> dict[str, Tensor]:
        return {"pixel_values": images}

    def _pooled(self, output: Any) -> tuple[Tensor, Tensor]:
        hidden, pooled = output.last_hidden_state, getattr(output, "pooler_output", None)
        maps = token_grid(hidden) if hidden.ndim == 3 else hidden
        if pooled is not None:
            return pooled.flatten(1), maps
        has_class_token = hidden.ndim == 3 and hidden.shape[1] > maps.shape[2:].numel()
        return hidden[:, 0] if has_class_token else maps.mean((2, 3)), maps

    def _as_stage(self, hidden: Tensor) -> Tensor:
        if hidden.ndim == 4:
            return hidden
        norm = self.final_norm
        fits = norm is not None and norm.normalized_shape == hidden.shape[2:]
        return token_grid(norm(hidden) if norm and fits else hidden)

    def accept_size(self, size: int) -> None:
        if "interpolate_pos_encoding" in inspect.signature(self.net.forward).parameters:
            self._options = {"interpolate_pos_encoding": True}

    @property
    def patch_size(self) -> int:
        return int(np.max(getattr(self.net.config, "patch_size", 1)))


class UnmaskedBackbone(TransformersBackbone):
    """ViT-MAE, which would hide three patches in four and shuffle the rest. It sorts them by `noise`."""

    def __init__(self, net: nn.Module, repository: str, reads_bgr: bool) -> None:
        super().__init__(net, repository, reads_bgr)
        self.net.config.mask_ratio = 0.0

    def _inputs(self, images: Tensor) -> dict[str, Tensor]:
        in_order = torch.arange((images.shape[-1] // self.patch_size) ** 2, device=images.device)
        return {"pixel_values": images, "noise": in_order.float().expand(len(images), -1)}


class NaFlexBackbone(TransformersBackbone):
    """SigLIP 2's NaFlex models, which take an image as a list of patches."""

    def _inputs(self, images: Tensor) -> dict[str, Tensor]:
        side = self.patch_size
        grid = images.unfold(2, side, side).unfold(3, side, side)  # [image, channel, row, column, height, width]
        patches = grid.permute(0, 2, 3, 4, 5, 1).flatten(3).flatten(1, 2)
        return {
            "pixel_values": patches,
            "pixel_attention_mask": torch.ones(patches.shape[:2], dtype=torch.int32, device=images.device),
            "spatial_shapes": torch.tensor(grid.shape[2:4]).expand(len(images), -1),
        }


def _unsupported(repository: str, why: str) -> UserError:
    """The error for a hub model that cannot be used."""
    return UserError(f"{repository} cannot be an encoder: {why}. Choose another, or give embed your own module.")


def transformers_encoder(name: str, repository: str) -> Encoder:
    """A transformers image model, under the name that the user gave."""
    folder = fetch(repository, "config.json").parent
    family = fetch_json(repository, "config.json").get("model_type")
    stated = _stated(fetch_json(repository, "preprocessor_config.json"))
    weights = _weights_digest(repository)
    canonical = canonical_name(f"hf:{repository}")
    if stated and _DINOV2.fullmatch(repository):
        return Encoder(name, weights, stated, partial(_dinov2, repository), canonical_name=canonical)
    if stated and canonical in ALIASES:  # known to be right, and transformers takes seconds to import
        preprocessing, reads_bgr = stated, False
    else:
        preprocessing, reads_bgr = _measured_preprocessing(repository, folder, stated)
    if reads_bgr or family in _ONCE_MISREAD:
        weights = corrected_digest(weights)
    has_text_side = family == "siglip" and repository.lower().startswith(_WITH_TEXT_SIDE)
    text_side = partial(_text_vectors, repository, folder) if has_text_side else None
    build = partial(_backbone, repository, folder, reads_bgr, has_text_side)
    return Encoder(name, weights, preprocessing, build, canonical_name=canonical, text_side=text_side)


def _weights_digest(repository: str) -> str:
    """Download the weights, and return the digest of their file or of all their shards."""
    if is_cached(repository, _WHOLE) or not is_cached(repository, _INDEX):
        with suppress(NoSuchFile):
            return file_digest(fetch(repository, _WHOLE))
    try:
        shards = sorted(set(fetch_json(repository, _INDEX)["weight_map"].values()))
    except NoSuchFile as error:
        raise _unsupported(repository, "it has no safetensors weights") from error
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
        return stated, reads_bgr
    mean, std = (tuple((values.round(5) + 0).tolist()) for values in (mean, std))  # adding 0 turns -0.0 into 0.0
    return Preprocessing(side, mean, std), reads_bgr


def _dinov2(repository: str) -> Dinov2Backbone:
    file = fetch(repository, _WHOLE)
    try:
        with on_out_of_memory(partial(_too_large, repository)):
            return Dinov2Backbone(fetch_json(repository, "config.json"), safetensors.torch.load_file(file))
    except (safetensors.SafetensorError, KeyError) as error:
        raise UserError(
            f"The weights of {repository} are damaged ({first_line(error)}). Delete {file.parents[2]}, and they are "
            "downloaded again."
        ) from error


def _too_large(repository: str) -> UserError:
    return UserError(f"{repository} does not fit into memory. Choose a smaller encoder.")


def _backbone(repository: str, folder: Path, reads_bgr: bool, has_text_side: bool) -> TransformersBackbone:
    kind = _transformers().SiglipVisionModel if has_text_side else _transformers().AutoModel
    try:
        model, loading = kind.from_pretrained(
            folder, output_loading_info=True, trust_remote_code=False, dtype="float32"
        )
    except (ValueError, OSError, RuntimeError) as error:
        if out_of_memory(error):
            raise _too_large(repository) from error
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
    families = {"vit_mae": UnmaskedBackbone, "siglip2_vision_model": NaFlexBackbone}
    return families.get(net.config.model_type, TransformersBackbone)(net, repository, reads_bgr)


@torch.no_grad()
def _text_vectors(repository: str, folder: Path, texts: Sequence[str]) -> Tensor:
    """[text, dim], on the CPU. SigLIP 2 was trained on lower case."""
    tokenizer, network = _text_network(repository, folder)
    tokens = torch.tensor([encoded.ids for encoded in tokenizer.encode_batch([text.lower() for text in texts])])
    return torch.cat([network(input_ids=part).pooler_output for part in tokens.split(_TEXTS_AT_ONCE)])


@lru_cache(maxsize=1)
def _text_network(repository: str, folder: Path) -> tuple[Any, nn.Module]:
    """The tokenizer pads every text to the network's one length, and cuts a longer one."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(fetch(repository, "tokenizer.json")))
    with BUILDING:
        network = _transformers().SiglipTextModel.from_pretrained(folder, dtype="float32")
    tokenizer.enable_truncation(network.config.max_position_embeddings)
    return tokenizer, network


def _transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers
