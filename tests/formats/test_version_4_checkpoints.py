"""Version 3 of the checkpoint, which records what it saw."""

from pathlib import Path

from fsl_core import open_data
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.encoders.networks.seen import seen_by

FORMATS = Path(__file__).parent


def test_a_checkpoint_knows_its_items_under_any_labels():
    checkpoint, vectors = Checkpoint.open(FORMATS / "v4/membership.safetensors"), open_data(FORMATS / "v1/vectors.npz")
    assert checkpoint.tensors("membership.")
    seen = seen_by(checkpoint, open_data(vectors.items.vectors))
    assert set(vectors.labels["label"][~seen]) == set(checkpoint.info.classes.test)
    assert seen.sum() == 72
