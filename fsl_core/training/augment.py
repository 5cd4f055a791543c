"""The papers' augmentation, on a whole batch at once: a padded random crop, a horizontal flip and colour jitter."""

import torch
from torch import Tensor

DRAWS = 6
_JITTER = 0.4


def augment(pixels: Tensor, draws: Tensor) -> Tensor:
    """Augment 0–255 pixels [image, height, width, channel], by uniform `draws` [image, DRAWS] in 0–1."""
    count, size = pixels.shape[:2]
    pad = size // 8
    padded = torch.nn.functional.pad(pixels, (0, 0, pad, pad, pad, pad))
    span = torch.arange(size, device=pixels.device)
    down, across = (draws[:, :2, None] * (2 * pad + 1)).long().clamp_max(2 * pad).unbind(1)
    across = across + torch.where(draws[:, 2:3] < 0.5, span.flip(0), span)
    images = padded[
        torch.arange(count, device=pixels.device)[:, None, None], (down + span)[:, :, None], across[:, None]
    ]
    brightness, contrast, saturation = (1 + _JITTER * (2 * draws[:, 3:, None, None, None] - 1)).unbind(1)
    images = images * brightness
    grey = images @ images.new_tensor([[0.299], [0.587], [0.114]])
    images = grey + saturation * (images - grey)
    mean = grey.mean((1, 2), keepdim=True)
    return (mean + contrast * (images - mean)).clamp(0, 255)
