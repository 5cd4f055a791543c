"""python -m checkpoints.choose_samples FOLDER CHECKPOINT...

Rewrites each hallucinator with the M, and the largest misfit, that are safe on the validation classes of several sets.
FOLDER holds the archives. No test class is read.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from fsl_core import embed, open_data
from fsl_core.data.dataset import Dataset
from fsl_core.episodes.sampling import sample_episodes
from fsl_core.episodes.splits import split_classes
from fsl_core.methods.pool import Pool
from fsl_core.methods.tfh import TFH
from fsl_core.networks.checkpoint import Checkpoint
from fsl_core.training.division import of_classes
from fsl_core.training.frozen import VALIDATED_SHOTS
from fsl_core.training.samples import SAMPLE_COUNTS, Trials, safest, try_samples

_SETS = ("cifar-fs", "miniimagenet-sample", "cub-sample", "omniglot")  # from its own domain to far outside it
_WAYS = (2, 5)
_MOST_CLASSES, _MOST_EACH = 40, 50  # bound the encoding
_SHOTS_IN_ALL = 1000  # of each way: so many one-shot episodes, and fewer of more shots, which scatter less


def validation_sets(folder: Path, checkpoint: Checkpoint) -> Iterator[Dataset]:
    """The classes of each set that are neither for testing nor among those that it was trained on."""
    for name in _SETS:
        dataset = open_data(folder / f"{name}.zip")
        split = split_classes(dataset, "label")
        unseen = [own for own in (*split.val, *split.train) if own not in checkpoint.trained_classes]
        yield of_classes(dataset, "label", tuple(unseen[:_MOST_CLASSES]), _MOST_EACH)


def run_trials(folder: Path, checkpoint: Checkpoint) -> dict[int, dict[str, Trials]]:
    """By the number of shots, then by the task's title."""
    assert checkpoint.info.encoder
    trials: dict[int, dict[str, Trials]] = {shots: {} for shots in VALIDATED_SHOTS}
    for dataset in validation_sets(folder, checkpoint):
        embeddings = embed(dataset, checkpoint.info.encoder.name)
        method = TFH().bind(embeddings, checkpoint)
        assert isinstance(method, TFH)
        for shots, own in trials.items():
            for ways in _WAYS:
                count = _SHOTS_IN_ALL // shots
                episodes = sample_episodes(dataset, "label", ways=ways, shots=shots, queries=15, episodes=count, seed=0)
                own[f"{dataset.name}, {ways}-way"] = try_samples(method, Pool.of(embeddings), episodes)
    return trials


def rewrite(checkpoint: Checkpoint, trials: dict[int, dict[str, Trials]]) -> None:
    """Store the choice for each number of shots, and print what it gains on each task."""
    samples, limits = {}, {}
    for shots, tasks in trials.items():
        samples[shots], limits[shots] = safest(list(tasks.values()))
        print(f"{checkpoint.path.name}, {shots}-shot: M = {samples[shots]} up to a misfit of {limits[shots]}")
        for title, task in tasks.items():
            print(f"  {title}: {100 * task.gains(limits[shots])[SAMPLE_COUNTS.index(samples[shots])]:+.1f} points")
    info = msgspec.structs.replace(checkpoint.info, samples=samples, largest_misfit=limits)
    Checkpoint.write(checkpoint.path, info, checkpoint.tensors(""))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    for path in sys.argv[2:]:
        opened = Checkpoint.open(Path(path))
        rewrite(opened, run_trials(Path(sys.argv[1]), opened))
