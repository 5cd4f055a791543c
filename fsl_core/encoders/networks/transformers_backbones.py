"""The image models of transformers as backbones."""

import inspect
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fsl_core.encoders.networks.backbones import Activations, Backbone, evenly_spaced, token_grid


class TransformersBackbone(Backbone):
    """The vector is the model's own pooled output, or else its class token, or else the mean over its positions."""

    def __init__(self, net: nn.Module, reads_bgr: bool = False) -> None:
        super().__init__(net)
        self.reads_bgr = reads_bgr
        self._options: dict[str, bool] = {}

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self._pooled(self.output(images))

    def with_stages(self, images: Tensor) -> Activations:
        output = self.output(images, output_hidden_states=True)
        vectors, maps = self._pooled(output)
        blocks = output.hidden_states[1:]  # the first is what enters the first block
        earlier = (self._as_stage(blocks[index]) for index in evenly_spaced(len(blocks))[:-1])
        return Activations(vectors, maps, (*earlier, maps))

    def output(self, images: Tensor, **asked: bool) -> Any:
        """What the model itself returns."""
        return self.net(**self._inputs(images.flip(1) if self.reads_bgr else images), **self._options, **asked)

    def _inputs(self, images: Tensor) -> dict[str, Tensor]:
        return {"pixel_values": images}

    def _pooled(self, output: Any) -> tuple[Tensor, Tensor]:
        hidden, pooled = output.last_hidden_state, getattr(output, "pooler_output", None)
        maps = token_grid(hidden) if hidden.ndim == 3 else hidden
        if pooled is not None:
            return pooled.flatten(1), maps
        return hidden[:, 0] if has_class_token(hidden) else maps.mean((2, 3)), maps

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
    def plain(self) -> bool:
        return False


class UnmaskedBackbone(TransformersBackbone):
    """ViT-MAE, which would hide three patches in four and shuffle the rest. It sorts them by `noise`."""

    def __init__(self, net: nn.Module, reads_bgr: bool = False) -> None:
        super().__init__(net, reads_bgr)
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


def backbone_of(net: Any, reads_bgr: bool) -> TransformersBackbone:
    """The one for this model's family."""
    families = {"vit_mae": UnmaskedBackbone, "siglip2_vision_model": NaFlexBackbone}
    return families.get(net.config.model_type, TransformersBackbone)(net, reads_bgr)


def has_class_token(hidden: Tensor) -> bool:
    """Whether a model's last hidden state is tokens [image, token, dim], and more than a square grid of them."""
    return hidden.ndim == 3 and token_grid(hidden).shape[2:].numel() < hidden.shape[1]
