"""python -m checkpoints.choose_samples FOLDER CHECKPOINT...

Rewrites each hallucinator with the M, and the largest misfit, that are safe on the validation classes of several sets.
FOLDER holds the archives. No test class is read.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from fsl_core import open_data
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import embed_dataset
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.methods.episodes import Pool
from fsl_core.methods.tfh import TFH
from fsl_core.training.division import of_classes, split_classes
from fsl_core.training.frozen import SAMPLE_COUNTS, SampleSweep, safest, try_samples
from fsl_core.validation.episodes.sampling import sample_episodes
from fsl_core.validation.plan import TrialPlan

_SETS = ("cifar-fs", "miniimagenet-sample", "cub-sample", "omniglot")  # from its own domain to far outside it
_WAYS = (2, 5)
_MOST_CLASSES, _MOST_EACH = 30, 16  # so that two cores encode them in a minute or two
_EPISODES = 1000
_MOST_SAMPLES_AT_5_SHOTS = 2  # what Lazarou et al. use there (WACV 2022)


def validation_sets(folder: Path, checkpoint: Checkpoint) -> Iterator[Dataset]:
    """The classes of each set that are neither for testing nor among those that it was trained on."""
    for name in _SETS:
        dataset = open_data(folder / f"{name}.zip")
        split = split_classes(dataset, "label")
        unseen = [own for own in (*split.val, *split.train) if own not in checkpoint.trained_classes]
        yield of_classes(dataset, "label", tuple(unseen[:_MOST_CLASSES]), _MOST_EACH)


def run_trials(folder: Path, checkpoint: Checkpoint) -> dict[str, SampleSweep]:
    """One-shot episodes, where generated features weigh most, by the task's title."""
    assert checkpoint.info.encoder
    trials = {}
    for dataset in validation_sets(folder, checkpoint):
        embeddings = embed_dataset(
            dataset, checkpoint.info.encoder.name, Settings.from_environment(), feature_maps=True
        )
        method = TFH().bind(embeddings, checkpoint)
        assert isinstance(method, TFH)
        for ways in _WAYS:
            shape = {"ways": ways, "shots": 1, "queries": _MOST_EACH - 1, "episodes": _EPISODES}
            episodes = sample_episodes(TrialPlan.of_labels(dataset, "label"), **shape, seed=0)
            trials[f"{dataset.name}, {ways}-way"] = try_samples(method, Pool.of(embeddings), episodes)
    return trials


def rewrite(checkpoint: Checkpoint, trials: dict[str, SampleSweep]) -> None:
    """Store the choice, and print what it gains on each task. The limit holds for any number of shots."""
    count, limit = safest(list(trials.values()))
    print(f"{checkpoint.path.name}: M = {count} up to a misfit of {limit}")
    for title, task in trials.items():
        print(f"  {title}: {100 * task.gains(limit)[SAMPLE_COUNTS.index(count)]:+.1f} points")
    samples = {1: count, 5: min(checkpoint.info.samples[5], _MOST_SAMPLES_AT_5_SHOTS)}
    info = msgspec.structs.replace(checkpoint.info, samples=samples, largest_misfit={1: limit})
    Checkpoint.write(checkpoint.path, info, checkpoint.tensors(""))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    for path in sys.argv[2:]:
        opened = Checkpoint.open(Path(path))
        rewrite(opened, run_trials(Path(sys.argv[1]), opened))
