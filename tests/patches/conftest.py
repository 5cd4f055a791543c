import numpy as np
import pytest

from fsl_core import open_data
from fsl_core.base.settings import Settings
from fsl_core.encoders.embeddings.embed import embed_dataset
from tests.helpers import random_encoder
from tests.parts import COLOURS, SIDE, write_parts


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    write_parts(folder / "parts")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWSHOT_HOME", str(folder / "home"))
        patch.setenv("FEWSHOT_PRECISION", "float32")
        encoder = f"{random_encoder(folder, 'conv4', SIDE)}+patches"
        return embed_dataset(open_data(folder / "parts"), encoder, Settings.from_environment("cpu"), patches=True)


@pytest.fixture
def rows(parts):
    return {kind: np.flatnonzero(parts.dataset.labels["label"] == kind) for kind in COLOURS}
