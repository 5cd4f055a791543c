"""Networks from images to (vector, feature map): Conv-4, ResNet-12, and the models of timm."""

import math
import textwrap
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from fsl_core.base.device import Compute
from fsl_core.base.errors import UserError

BUILT_IN = ("conv4", "resnet12")
STAGES = 4
# timm models whose last features are class tokens alone, or several branches. Their map is their last layer.
_WITHOUT_GRID = ("PoolingVisionTransformer", "CrossVit", "EfficientViM")


class Activations(NamedTuple):
    """What one pass of a backbone gives."""

    vectors: Tensor  # [image, dim]
    maps: Tensor  # [image, channel, height, width]
    stages: tuple[Tensor, ...] = ()
    """Four evenly spaced layers [image, channel, height, width]. A transformer's have passed its final norm."""


class Backbone(nn.Module):
    """`forward` gives vectors [image, dim] and maps [image, channel, height, width]."""

    def __init__(self, net: nn.Module, *, is_simple_cnn: bool = False) -> None:
        super().__init__()
        self.net: Any = net
        self.is_simple_cnn = is_simple_cnn
        """Whether each BatchNorm directly follows the convolution registered before it, and nothing needs float32."""

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.net(images)
        return maps.mean((2, 3), dtype=torch.float32), maps

    def with_stages(self, images: Tensor) -> Activations:
        """A forward pass that also returns the outputs of four stages."""
        stages, maps = [], images
        for block in self.net:
            maps = block(maps)
            stages.append(maps)
        return Activations(maps.mean((2, 3), dtype=torch.float32), maps, tuple(stages))

    def accept_size(self, size: int) -> None:
        """Adapt the network to another image size than it was trained on."""

    @property
    def patch_size(self) -> int:
        """The side of a transformer's patches, in pixels; 1 for a network that has none."""
        return 1

    @property
    def final_norm(self) -> nn.LayerNorm | None:
        """The normalisation after a transformer's last block."""
        norms = (getattr(self.net, name, None) for name in ("norm", "layernorm", "post_layernorm"))
        return next((norm for norm in norms if isinstance(norm, nn.LayerNorm)), None)

    def prepare(self, compute: Compute) -> None:
        """Put the weights into the form that is fastest for inference. It cannot be trained afterwards."""
        if self.is_simple_cnn:
            self.fold_batch_norm()
            self.to(compute.dtype).to(memory_format=torch.channels_last)

    def fold_batch_norm(self) -> None:
        """Merge each BatchNorm into the convolution before it, for inference."""
        for parent in list(self.modules()):
            for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
                if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                    setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                    setattr(parent, norm_name, nn.Identity())


class TimmBackbone(Backbone):
    def __init__(self, net: nn.Module) -> None:
        super().__init__(net, is_simple_cnn=type(net).__name__ == "ResNet")

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        if self._ends_without_grid:
            return self.with_stages(images)[:2]
        return self._pooled(self.net.forward_features(images))

    def with_stages(self, images: Tensor) -> Activations:
        if not hasattr(self.net, "forward_intermediates"):
            raise UserError(f"timm does not give the layers of a {type(self.net).__name__}. Choose another encoder.")
        features, layers = self.net.forward_intermediates(images, norm=True)
        if layers[0].shape != layers[-1].shape:
            layers = layers[-STAGES:]  # without the stem
        stages = tuple(layers[index] for index in evenly_spaced(len(layers)))
        if self._ends_without_grid:
            return Activations(self.net.forward_head(features, pre_logits=True), layers[-1], stages)
        return Activations(*self._pooled(features), stages)

    @property
    def _ends_without_grid(self) -> bool:
        return any(kind.__name__ in _WITHOUT_GRID for kind in type(self.net).__mro__)

    def _pooled(self, features: object) -> tuple[Tensor, Tensor]:
        if not isinstance(features, Tensor):
            raise UserError(f"timm's {type(self.net).__name__} gives no one feature map. Choose another encoder.")
        if self.is_simple_cnn:
            return features.mean((2, 3), dtype=torch.float32), features
        if features.ndim == 4 and getattr(self.net, "output_fmt", "") == "NHWC":
            maps = features.permute(0, 3, 1, 2)  # the vector is made from these, so that its gradient reaches them
            return self.net.forward_head(maps.permute(0, 2, 3, 1), pre_logits=True), maps
        vectors = self.net.forward_head(features, pre_logits=True)
        return vectors, token_grid(features) if features.ndim == 3 else features

    def accept_size(self, size: int) -> None:
        if hasattr(self.net, "set_input_size"):
            self.net.set_input_size(img_size=(size, size))

    @property
    def patch_size(self) -> int:
        embedding = getattr(self.net, "patch_embed", None) or getattr(self.net, "embeds", None)  # NaFlex's name
        return int(np.max(getattr(embedding, "patch_size", 1)))


def evenly_spaced(blocks: int) -> list[int]:
    """The indices of the blocks that end each quarter: 2, 5, 8 and 11 of twelve."""
    return [math.ceil(blocks * stage / STAGES) - 1 for stage in range(1, STAGES + 1)]


def token_grid(tokens: Tensor) -> Tensor:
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
    """Build conv4, resnet12 or a timm model. `weights` is a timm model's pretrained file."""
    if arch == "conv4":
        # Pooling before the ReLU gives the same function for a quarter of the work.
        blocks = (nn.Sequential(*_conv(inputs, 64), nn.MaxPool2d(2), nn.ReLU()) for inputs in (3, 64, 64, 64))
        return Backbone(nn.Sequential(*blocks), is_simple_cnn=True)
    if arch == "resnet12":
        residuals = (_Residual(inputs, outputs) for inputs, outputs in pairwise((3, 64, 160, 320, 640)))
        return Backbone(nn.Sequential(*residuals), is_simple_cnn=True)
    import timm

    config = timm_config(arch)
    options: dict[str, Any] = {"img_size": size} if size and config.fixed_input_size else {}
    if weights:
        options |= {"pretrained": True, "pretrained_cfg_overlay": {"file": weights, "custom_load": False}}
    try:
        return TimmBackbone(timm.create_model(arch.removeprefix("timm:"), num_classes=0, **options))
    except RuntimeError as error:
        if "state_dict" not in str(error):
            raise
        raise UserError(f"The weights of {arch} do not fit its model. {textwrap.shorten(str(error), 300)}") from error


def pools_by_mean(arch: str) -> bool:
    """Whether its vector is known to be the mean of its feature map. CLIP's ResNets pool by attention."""
    name = arch.removeprefix("timm:").partition(".")[0]
    return arch in BUILT_IN or (name.startswith("resnet") and not name.endswith("_clip"))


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
