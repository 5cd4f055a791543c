"""Encoding against a plain timm float32 DataLoader loop. Both sides have their model loaded already."""

import os
import statistics
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor
from torchvision import datasets, transforms

from benchmarks.measuring import Rows, command, race, real, scratch, seconds
from fsl_core import compare, embed, load_model, open_data
from fsl_core.base.device import Compute, pick_compute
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
    kind = str(compute.dtype).removeprefix("torch.")
    yield race(f"64 photos, `dinov2-small`, {kind}", plain, ours, f"; cosine to float32 {cosine:.4f}")
    peak = _peak_flops(compute)
    reached = 64 * _flops_per_image(model.config, 224) / min(seconds(ours) for _ in range(3))
    title = f"The same from the files, against the machine's peak for matrix products in {kind}"
    yield title, f"{peak / 1e9:,.0f} GFLOP/s", f"{reached / 1e9:,.0f} GFLOP/s", f"{reached / peak:.0%} of the peak"


def _flops_per_image(config: Any, size: int) -> int:
    """The multiplications and additions in a vision transformer's matrix products."""
    dim, patches = config.hidden_size, (size // config.patch_size) ** 2
    tokens = patches + 1
    linear, attention = tokens * dim**2 * (4 + 2 * config.mlp_ratio), 2 * tokens**2 * dim
    embedding = patches * 3 * config.patch_size**2 * dim
    return 2 * (embedding + config.num_hidden_layers * (linear + attention))


def _peak_flops(compute: Compute) -> float:
    """The best rate of a product of square matrices, over several sizes and tries."""
    rates = []
    for side in (1024, 2048) if compute.device.type == "cpu" else (4096, 8192):
        square = torch.randn(side, side).to(compute.device, compute.dtype)
        rates += [2 * side**3 / seconds(partial(torch.mm, square, square)) for _ in range(8)]
    return max(rates)


def first_prediction() -> Rows:
    """`fewshot predict` in a new process, on an image that it has not seen, with the model that `assess` saves."""
    birds = open_data(real("cub-sample.zip"))
    codes, model = birds.codes(birds.column(None))[1], scratch("model.safetensors")
    for code in range(3):
        (folder := scratch("birds") / str(code)).mkdir(parents=True)
        for row in np.flatnonzero(codes == code)[:8]:
            birds.images.image(row).save(folder / f"{row}.jpg")
    command("assess", scratch("birds"), "--out", model)
    imports, predictions = [], []
    for row in np.flatnonzero(codes == 0)[8:13]:
        birds.images.image(row).save(image := scratch(f"{row}.jpg"))
        imports.append(command("-c", "import torch, timm")[0])
        predictions.append(command("predict", model, image, "--out", image.with_suffix(".csv"))[0])
    baseline, ours = statistics.median(imports), statistics.median(predictions)
    encoders = " and ".join(f"`{encoder.name}`" for encoder in load_model(model).info.encoders)
    title = f"`predict` on one new image with {encoders}, against importing torch and timm"
    yield title, f"{baseline:.2f} s", f"{ours:.2f} s", f"{ours - baseline:+.2f} s"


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
