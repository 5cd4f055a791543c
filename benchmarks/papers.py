"""The experiments of the FSN and TFH papers, at a size for two cores. Episodes ignore groups, as the papers' do."""

from collections import defaultdict
from pathlib import Path

from benchmarks.measuring import Rows, command, real, scratch
from fsl_core import compare, diagnose, open_data
from fsl_core.data.dataset import Dataset

_GEOMETRIC = ["protonet", "nearest", "subspace", "simplex", "fsn"]
_LINEAR = ["simpleshot", "ridge", "logistic", "auto"]
_EPISODES = 1000


def _compared(title: str, dataset: Dataset, methods: list[str], **settings: object) -> Rows:
    """A row for each encoder and number of shots, with the widest episode interval among its methods."""
    found = compare(dataset, methods=methods, **({"group": "none", "episodes": _EPISODES} | settings))
    rows = defaultdict(list)
    for result in found.results:
        rows[Path(result.encoder).stem, result.shots].append(result)
    for (encoder, shots), results in rows.items():
        first, *others = (f"{result.method.replace(str(scratch('')), '')} {result.accuracy:.1%}" for result in results)
        margin = max(50 * (result.ci95_episodes[1] - result.ci95_episodes[0]) for result in results)
        yield f"{title}, `{encoder}`, {found.spec.ways}-way {shots}-shot", first, ", ".join(others), f"±{margin:.1f}"


def _trained(network: str, data: str, name: str, *flags: object) -> Path:
    command("train", network, real(data), *flags, "--out", path := scratch(f"{name}.safetensors"))
    return path


def _cifar_test() -> Dataset:
    return open_data(real("cifar-fs.zip"), where="split=test")


def stem() -> Rows:
    fruits, task = open_data(real("fruits-stem.zip")), {"label": "stem", "ways": 2, "shots": 10}
    learned = f"fsn-learned:checkpoint={_trained('membership', 'cifar-fs.zip', 'membership')}"
    methods = [*_GEOMETRIC, "tfh", *_LINEAR]
    yield from _compared("Stem", fruits, [*methods, learned], encoders="resnet18", **task)
    yield from _compared("Stem", fruits, methods, encoders="dinov2-small", **task)
    yield from _compared("Stem on unseen fruit", fruits, methods, group="fruit", **task)


def stem_diagnosis() -> Rows:
    fruits = open_data(real("fruits-stem.zip"))
    diagnosis = diagnose(fruits, label="stem", against="fruit", encoder="resnet50", group="none")
    yield "The main cause", "", str(diagnosis.summary.cause), ""
    for name, found in diagnosis.diagnostics.items():
        control, figure = (f"{own.value:.3g}" if own else "" for own in (found.control, found.figure))
        yield name, control, figure, found.verdict


def hard_tasks() -> Rows:
    """The FSN paper's Back/No-back and One/Many."""
    for title, archive, label in (("Back", "cub-sample.zip", "back"), ("One/Many", "dogs-sample.zip", "dogs")):
        methods = [*_GEOMETRIC, "ridge", "auto"]
        yield from _compared(title, open_data(real(archive)), methods, label=label, shots=10, encoders="resnet50")


def cifar() -> Rows:
    yield from _compared("CIFAR-FS", _cifar_test(), [*_GEOMETRIC, "tfh", *_LINEAR], shots=(1, 5))


def hallucinated_samples() -> Rows:
    """The shipped hallucinator against the number of samples that it adds."""
    methods = [f"tfh:m={count}" for count in (0, 1, 2, 5, 20, 100)]
    yield from _compared("CIFAR-FS", _cifar_test(), methods, shots=1, episodes=300)


def tfh_from_scratch() -> Rows:
    """The TFH paper's pipeline with a Conv-4, and centring and normalising as a control."""
    data = "cifar-fs.zip"
    baseline = _trained("encoder", data, "baseline", "--method", "cross-entropy")
    distilled = _trained("encoder", data, "distilled", "--method", "distillation", "--teacher", baseline)
    tensors = _trained("hallucinator", data, "tfh", "--encoder", distilled)
    vectors = _trained("hallucinator", data, "vfh", "--encoder", distilled, "--vector")
    methods = ["protonet", f"vfh:checkpoint={vectors}", f"tfh:checkpoint={tensors}", f"tfh-ft:checkpoint={tensors}"]
    settings = {"shots": (1, 5), "episodes": 600}
    yield from _compared("CIFAR-FS", _cifar_test(), ["protonet"], encoders=str(baseline), **settings)
    yield from _compared("CIFAR-FS", _cifar_test(), [*methods, "simpleshot"], encoders=str(distilled), **settings)


def omniglot_from_scratch() -> Rows:
    """A Conv-4 that is trained and tested through each method."""
    test = open_data(real("omniglot.zip"), where="split=test")
    for method in ("protonet", "fsn"):
        flags = "--arch", "conv4", "--method", method, "--recipe", "quick"
        encoder = _trained("encoder", "omniglot.zip", method, *flags)
        yield from _compared("Omniglot", test, [method], encoders=str(encoder), shots=(1, 5))
