"""Networks from images to (vector, feature map): Conv-4, ResNet-12, and the models of timm and transformers."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from fsl_core.errors import UserError

OWN = ("conv4", "resnet12")


class Backbone(nn.Module):
    """`forward` gives vectors [image, dim] and maps [image, channel, height, width]."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net: Any = net

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.net(images)
        return maps.mean((2, 3), dtype=torch.float32), maps

    @property
    def plain(self) -> bool:
        """Whether each BatchNorm directly follows the convolution registered before it, and nothing needs float32."""
        return True

    def fold_batch_norm(self) -> None:
        for parent in list(self.modules()):
            for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
                if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                    setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                    setattr(parent, norm_name, nn.Identity())


class TimmBackbone(Backbone):
    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.net.forward_features(images)
        if type(self.net).__name__ == "ResNet":
            return features.mean((2, 3), dtype=torch.float32), features
        vectors = self.net.forward_head(features, pre_logits=True)
        if features.ndim == 3:
            return vectors, _patch_grid(features)
        return vectors, features.permute(0, 3, 1, 2) if getattr(self.net, "output_fmt", "") == "NHWC" else features

    @property
    def plain(self) -> bool:
        return type(self.net).__name__ == "ResNet"


class TransformersBackbone(Backbone):
    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        output = self.net(pixel_values=images)
        hidden, pooled = output.last_hidden_state, getattr(output, "pooler_output", None)
        if hidden.ndim == 3:
            return hidden[:, 0] if pooled is None else pooled, _patch_grid(hidden)
        return hidden.mean((2, 3)) if pooled is None else pooled.flatten(1), hidden

    @property
    def plain(self) -> bool:
        return False


def _patch_grid(tokens: Tensor) -> Tensor:
    """[image, token, dim] -> [image, dim, side, side], without the class and register tokens that come first."""
    side = int(tokens.shape[1] ** 0.5)
    return tokens[:, -side * side :].mT.unflatten(2, (side, side))


def _conv(inputs: int, outputs: int, kernel: int = 3) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False), nn.BatchNorm2d(outputs)]


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *_conv(inputs, outputs),
            nn.LeakyReLU(0.1),
            *_conv(outputs, outputs),
            nn.LeakyReLU(0.1),
            *_conv(outputs, outputs),
        )
        self.shortcut = nn.Sequential(*_conv(inputs, outputs, 1))

    def forward(self, maps: Tensor) -> Tensor:
        return nn.functional.max_pool2d(nn.functional.leaky_relu(self.body(maps) + self.shortcut(maps), 0.1), 2)


def build_backbone(arch: str, *, size: int | None = None, weights: str | None = None) -> Backbone:
    """`arch` is conv4, resnet12 or a timm model. `weights` is a timm model's pretrained file."""
    if arch == "conv4":
        # Pooling before the ReLU gives the same function for a quarter of the work.
        blocks = (nn.Sequential(*_conv(inputs, 64), nn.MaxPool2d(2), nn.ReLU()) for inputs in (3, 64, 64, 64))
        return Backbone(nn.Sequential(*blocks))
    if arch == "resnet12":
        return Backbone(nn.Sequential(*(_Residual(a, b) for a, b in pairwise((3, 64, 160, 320, 640)))))
    import timm

    config = timm_config(arch)
    options: dict[str, Any] = {"img_size": size} if size and config.fixed_input_size else {}
    if weights:
        options |= {"pretrained": True, "pretrained_cfg_overlay": {"file": weights, "custom_load": False}}
    return TimmBackbone(timm.create_model(arch.removeprefix("timm:"), num_classes=0, **options))


def timm_config(arch: str) -> Any:
    """timm's description of the architecture's pretrained weights."""
    import timm

    name = arch.removeprefix("timm:")
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError:  # a known model with an unknown tag
        config = None
    if config is None:
        raise UserError(f"timm has no model '{name}'. Use conv4, resnet12 or a name from timm.list_models().")
    return config
