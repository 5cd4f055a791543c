import sys

import numpy as np
import torch
from PIL import Image

from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import Vectors
from fsl_core.encoders.networks.backbones import build_backbone

FEWSHOT = [sys.executable, "-m", "fsl_core.cli"]
HOSTILE = ["<img src=x onerror=alert(1)>", "**a** $x$ :red[b]", "=1+1"]


def settings(device="auto"):
    """Those of the running test's home."""
    return Settings.from_environment(device)


def photo(seed=0, kind=0, size=(24, 24), noise=25):
    """Noise on a pattern that depends on `kind`."""
    pattern = np.asarray(
        Image.fromarray(np.random.default_rng(kind).integers(40, 215, (3, 3, 3), np.uint8)).resize(size)
    )
    return Image.fromarray(
        (pattern + np.random.default_rng([seed, kind]).normal(0, noise, pattern.shape)).clip(0, 255).astype(np.uint8)
    )


def write_images(folder, names):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        photo(seed).save(folder / name)
    return folder


def write_photos(folder, classes=("cat", "dog", "eel"), each=12, noise=25):
    for kind, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        for number in range(each):
            photo(number, kind, noise=noise).save(folder / name / f"{name}{number:02d}.png")
    return folder


def vector_data(vectors, **labels):
    ids = np.array([f"v{row}" for row in range(len(vectors))], dtype=object)
    columns = {name: np.array([str(value) for value in values], dtype=object) for name, values in labels.items()}
    return Dataset("vectors", Vectors(ids, np.asarray(vectors, dtype=np.float32)), columns)


def blobs(classes=3, each=40, dim=32, gap=1.0, seed=0):
    generator = np.random.default_rng(seed)
    labels = np.arange(classes).repeat(each)
    return gap * generator.normal(size=(classes, dim))[labels] + generator.normal(size=(len(labels), dim)), labels


def blob_data(**options):
    vectors, labels = blobs(**options)
    return vector_data(vectors, label=labels)


def fitted_on_pixels(dataset):
    from fsl_core import embed
    from fsl_core.classifier.fitting import fit_model

    return fit_model(embed(dataset, "pixels"), dataset.classes_of("label"), "protonet", "label")[0]


def random_encoder(folder, arch, size):
    """The name of an untrained network."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        torch.save(build_backbone(arch, size=size).net.state_dict(), folder / f"{arch}.pt")
    return f"{folder / arch}.pt:arch={arch}:size={size}"


def damage_jpeg(path):
    """Leave a JPEG's header and its end whole, and put a marker that no decoder knows into its pixels."""
    content = path.read_bytes()
    path.write_bytes(content[:-40] + b"\xff\xc0\x00\x02" + content[-36:])
