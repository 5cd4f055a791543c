import numpy as np
import pytest
from PIL import Image

from fsl_core import open_data
from fsl_core.embeddings.embed import embed_dataset
from fsl_core.settings import Settings
from tests.helpers import random_encoder

COLOURS = {"good": None, "rust": (230, 40, 0), "ink": (0, 30, 230)}
SIDE, CELL = 64, 8


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    """Ten striped parts of each kind, under lights of their own. A defect fills one cell, which its mask shows."""
    folder, generator = tmp_path_factory.mktemp("parts"), np.random.default_rng(0)
    for kind, colour in COLOURS.items():
        (folder / "parts" / kind).mkdir(parents=True)
        for number in range(10):
            stripes = 20 * np.sin(np.arange(SIDE) + generator.uniform(0, 7))[:, None]
            pixels = generator.normal(generator.uniform(110, 140), 4, (SIDE, SIDE, 3)) + stripes
            mask = np.zeros((SIDE, SIDE), np.uint8)
            if colour:
                top, left = CELL * generator.integers(1, 7, 2)
                mask[top : top + CELL, left : left + CELL] = 255
                pixels[mask > 0] = colour
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"parts/{kind}/{number}.png")
            Image.fromarray(mask).save(folder / f"parts/{kind}/{number}_mask.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWSHOT_HOME", str(folder / "home"))
        patch.setenv("FEWSHOT_PRECISION", "float32")
        encoder = f"{random_encoder(folder, 'conv4', SIDE)}+patches"
        return embed_dataset(open_data(folder / "parts"), encoder, Settings.from_environment("cpu"), patches=True)


@pytest.fixture
def rows(parts):
    return {kind: np.flatnonzero(parts.dataset.labels["label"] == kind) for kind in COLOURS}
