"""The image models of transformers as backbones."""

import inspect
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fsl_core.base.device import out_of_memory
from fsl_core.base.errors import UserError, first_line
from fsl_core.encoders.networks.backbones import Activations, Backbone, evenly_spaced, token_grid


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
            raise unsupported(self.repository, why) from error
        if len(shape) not in (2, 3):
            raise unsupported(self.repository, f"a {family} model gives features of the shape {shape}")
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

    @property
    def is_simple_cnn(self) -> bool:
        return False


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


def backbone_of(net: Any, repository: str, reads_bgr: bool) -> TransformersBackbone:
    """Wrap a model in the backbone of its family."""
    families = {"vit_mae": UnmaskedBackbone, "siglip2_vision_model": NaFlexBackbone}
    return families.get(net.config.model_type, TransformersBackbone)(net, repository, reads_bgr)


def unsupported(repository: str, why: str) -> UserError:
    """The error for a hub model that cannot be used."""
    return UserError(f"{repository} cannot be an encoder: {why}. Choose another, or give embed your own module.")
