"""The GPU against the CPU, on generated images and vectors, with random weights. `make gpu` runs these rows."""

import sys
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
import torch

from benchmarks.measuring import Rows, clustered, empty_home, scratch, seconds
from fsl_core import UserError, assess, compare, embed, open_data, train_encoder
from fsl_core.base.device import describe_device, pick_compute
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.names import load_encoder
from tests.helpers import photo, random_encoder

T = TypeVar("T")
ARCHITECTURES = ("resnet50", "vit_small_patch14_dinov2")
CLASSES, IMAGES, SIDE = 16, 384, 224
VECTORS = 2000
EPISODES = {"protonet": 10_000, "fsn": 2000, "auto": 2000}
TRAINING = {"steps": 50, "size": 84, "ways": 5, "shots": 5, "queries": 5}


def machine() -> str:
    """The two devices in words. Without a usable GPU, it ends the program."""
    try:
        computes = [pick_compute(Settings.from_environment(device)) for device in ("cuda", "cpu")]
    except UserError as error:
        sys.exit(f"Nothing was run: torch {torch.__version__} finds no usable CUDA GPU. {error.notice.text}")
    gpu, cpu = (f"{describe_device(device)} in {str(dtype).removeprefix('torch.')}" for device, dtype in computes)
    return f"{gpu} against {cpu}, torch {torch.__version__}"


def rows() -> Rows:
    photos, vectors = _photos(), open_data(clustered(VECTORS, 20))
    for arch in ARCHITECTURES:
        encoder = random_encoder(scratch(""), arch, SIDE)
        load_encoder(encoder, Settings.from_environment()).network(pick_compute(Settings.from_environment("cpu")))
        title = f"Encode {IMAGES:,} JPEGs at {SIDE} pixels with `{arch}`"
        yield _row(title, partial(_encoded, photos, encoder), _likeness)
    for method, count in EPISODES.items():
        yield _row(f"{count:,} episodes of `{method}`", partial(_compared, vectors, method, count), _accuracies)
    yield _row(f"`assess` on {VECTORS:,} × 512", partial(_assessed, vectors), _accuracies)
    title = "Train Conv-4 for {steps} episodes at {size} pixels".format(**TRAINING)
    yield _row(title, partial(_trained, photos), _accuracies)


def _row(title: str, work: Callable[[str], T], agreement: Callable[[T, T], str]) -> tuple[str, str, str, str]:
    """Time `work` on each device with nothing cached. The GPU's first run only loads the code and the kernels."""
    times, results = {}, {}

    def run(device: str) -> None:
        results[device] = work(device)

    for device in ("cuda", "cuda", "cpu"):
        with empty_home():
            times[device] = seconds(partial(run, device))
    result = f"{times['cpu'] / times['cuda']:.1f}×; {agreement(results['cpu'], results['cuda'])}"
    return title, f"{times['cpu']:.3g} s", f"{times['cuda']:.3g} s", result


def _photos() -> Dataset:
    for number in range(IMAGES):
        kind = number % CLASSES
        (folder := scratch("photos") / f"class{kind}").mkdir(parents=True, exist_ok=True)
        photo(number, kind, (SIDE, SIDE)).save(folder / f"{number}.jpg")
    return open_data(scratch("photos"))


def _encoded(photos: Dataset, encoder: str, device: str) -> np.ndarray:
    return embed(photos, encoder, device=device).vectors


def _compared(vectors: Dataset, method: str, episodes: int, device: str) -> float:
    """The search for repeat shots is left out, as it runs on the CPU for both."""
    comparison = compare(vectors, label="label", methods=method, episodes=episodes, group="none", device=device)
    return comparison.results[0].accuracy


def _assessed(vectors: Dataset, device: str) -> float:
    return assess(vectors, label="label", device=device).accuracy


def _trained(photos: Dataset, device: str) -> float:
    changes = TRAINING | {"validations": 1, "validation_episodes": 20}
    return train_encoder(photos, settings=changes, device=device).validation_accuracy


def _likeness(on_cpu: np.ndarray, on_gpu: np.ndarray) -> str:
    return f"the least cosine is {torch.cosine_similarity(*map(torch.from_numpy, (on_cpu, on_gpu))).min():.4f}"


def _accuracies(on_cpu: float, on_gpu: float) -> str:
    return f"{on_cpu:.1%} right on the CPU and {on_gpu:.1%} on the GPU"
