"""Encoding against a plain timm float32 DataLoader loop. Both sides have their model loaded already."""

import os
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor
from torchvision import datasets, transforms

from benchmarks.measuring import Rows, race, real, scratch
from fsl_core import compare, embed, open_data
from fsl_core.base.device import pick_compute
from fsl_core.base.settings import Settings
from fsl_core.encoders.embeddings.store import clear_cache
from fsl_core.encoders.names import load_encoder


def _race(title: str, folder: Path, name: str) -> tuple[str, str, str, str]:
    settings = Settings.from_environment()
    compute, encoder = pick_compute(settings), load_encoder(name, settings)
    device = compute.device
    model = timm.create_model(f"{name}.a1_in1k", pretrained=True, num_classes=0).eval().to(device)
    resize = transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC)
    steps = [resize, transforms.ToTensor(), transforms.Normalize(encoder.preprocessing.mean, encoder.preprocessing.std)]
    encoder.network(compute)

    @torch.inference_mode()
    def plain() -> None:
        loader = torch.utils.data.DataLoader(datasets.ImageFolder(folder, transforms.Compose(steps)), 32, num_workers=2)
        torch.cat([model(images.to(device)).cpu() for images, _ in loader])

    def ours() -> None:
        clear_cache(settings.cache_dir)
        embed(open_data(folder), name)

    return race(f"{title}, `{name}`, {str(compute.dtype).removeprefix('torch.')}", plain, ours)


def _write(images: list[Image.Image]) -> Path:
    (folder := scratch("images") / "class").mkdir(parents=True)
    for number, image in enumerate(images):
        image.save(folder / f"{number}.jpg", quality=90)
    return folder.parent


def folder() -> Rows:
    birds = open_data(real("cub-sample.zip"))
    path = _write([birds.images.image(row).resize((500, 375)) for row in range(192)])
    for setting in ("auto", "float32"):
        with mock.patch.dict(os.environ, FEWSHOT_PRECISION=setting):
            for name in ("resnet18", "resnet50"):
                yield _race("192 photos of 500 × 375", path, name)


def transformer() -> Rows:
    """Against transformers' own processor and model, in float32."""
    from transformers import AutoImageProcessor, AutoModel

    settings, birds = Settings.from_environment(), open_data(real("cub-sample.zip"))
    compute, path = pick_compute(settings), _write([birds.images.image(row).resize((500, 375)) for row in range(64)])
    processor = AutoImageProcessor.from_pretrained("facebook/dinov2-small")
    model = AutoModel.from_pretrained("facebook/dinov2-small").eval().to(compute.device)
    load_encoder("dinov2-small", settings).network(compute)

    @torch.inference_mode()
    def plain() -> None:
        for batch in np.array_split(sorted(path.rglob("*.jpg")), 2):
            model(**processor(list(map(Image.open, batch)), return_tensors="pt").to(compute.device)).pooler_output.cpu()

    def ours() -> Tensor:
        clear_cache(settings.cache_dir)
        return torch.from_numpy(embed(open_data(path), "dinov2-small").vectors)

    with mock.patch.dict(os.environ, FEWSHOT_PRECISION="float32"):
        exact = ours()
    cosine = torch.cosine_similarity(exact, ours() if compute.dtype != torch.float32 else exact).min()
    yield race(f"64 photos, `dinov2-small`, {compute.dtype}", plain, ours, f"; cosine to float32 {cosine:.4f}")


def large_photos() -> Rows:
    birds, grain = (
        open_data(real("cub-sample.zip")),
        np.random.default_rng(0).integers(-6, 7, (3000, 4000, 1), np.int16),
    )
    path = _write(
        [
            Image.fromarray((birds.images.image(row).resize((4000, 3000)) + grain).clip(0, 255).astype(np.uint8))
            for row in range(64)
        ]
    )
    megabytes = np.mean([file.stat().st_size for file in path.rglob("*.jpg")]) / 1e6
    yield _race(f"64 JPEGs of 12 megapixels and {megabytes:.1f} MB", path, "resnet18")


def precision() -> Rows:
    dataset = open_data(real("fruits-stem.zip"))
    for name in ("resnet18", "resnet50"):
        run = partial(compare, dataset, label="stem", encoders=name, episodes=2000, group="none")
        with mock.patch.dict(os.environ, FEWSHOT_PRECISION="float32"):
            exact = run().results
        gap = max(abs(a.accuracy - b.accuracy) for a, b in zip(exact, run().results, strict=True))
        yield (
            f"Accuracy on fruits-stem, `{name}`, the default methods",
            "float32",
            "automatic",
            f"within {100 * gap:.2f} points",
        )
