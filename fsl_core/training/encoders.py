"""Train an encoder: episodically through a method, by cross-entropy, or by self-distillation."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import numpy as np
import torch
from torch import Tensor, nn

from fsl_core.base.device import decoders, mixed_precision, solver_device
from fsl_core.base.errors import UserError
from fsl_core.base.notices import Remedy
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import BadImage
from fsl_core.encoders.encoder import Preprocessing, small_maps
from fsl_core.encoders.names import load_encoder
from fsl_core.encoders.networks.backbones import BUILT_IN, build_backbone
from fsl_core.encoders.networks.checkpoint import Network
from fsl_core.encoders.networks.membership import Membership
from fsl_core.encoders.stored import default_preprocessing
from fsl_core.encoders.timm_models import timm_files
from fsl_core.methods.episodes import Pool
from fsl_core.methods.fsn import FSN
from fsl_core.methods.fsn_learned import LearnedFSN
from fsl_core.methods.method import Method, Needs
from fsl_core.methods.protonet import ProtoNet
from fsl_core.methods.registry import load_plugins, parse_method
from fsl_core.training.objective import EpisodeDraws, Objective, TrainingSetup, ValidationResult, episode_loss
from fsl_core.training.recipes import EPISODIC, SUPERVISED

_KEPT_BYTES = 2**31  # of decoded images: all of a small data set, and no threat to a laptop
_TEMPERATURE = 4.0  # that of the TFH authors' code
_TRAIN_TEACHER = Remedy("Train a teacher", {"method": "cross-entropy"})
DRAWS = 6  # random numbers that augment one image
_JITTER = 0.4


class _Images:
    """Resized images, decoded when first needed and kept while they fit in memory."""

    def __init__(self, dataset: Dataset, preprocessing: Preprocessing) -> None:
        self._dataset, self._preprocessing = dataset, preprocessing
        self._kept: dict[int, np.ndarray] = {}

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        if all(row in self._kept for row in rows.tolist()):
            return np.stack([self._kept[row] for row in rows.tolist()])
        with ThreadPoolExecutor(decoders()) as threads:
            return np.stack(list(threads.map(self._one, rows.tolist())))

    def _one(self, row: int) -> np.ndarray:
        if (pixels := self._kept.get(row)) is None:
            try:
                pixels = self._preprocessing.resize(self._dataset.images.image(row, self._preprocessing.size))
            except (BadImage, OSError) as error:
                raise UserError(f"{self._dataset.ids[row]} cannot be read: {error}. Mend it, then resume.") from error
            if len(self._kept) * pixels.nbytes < _KEPT_BYTES:
                self._kept[row] = pixels
        return pixels


def augment(pixels: Tensor, draws: Tensor) -> Tensor:
    """The papers' augmentation, on a whole batch at once: a padded random crop, a horizontal flip and colour jitter.

    `pixels` [image, height, width, channel] are in 0–255, and the `draws` [image, DRAWS] uniform in 0–1.
    """
    count, size = pixels.shape[:2]
    pad = size // 8
    padded = torch.nn.functional.pad(pixels, (0, 0, pad, pad, pad, pad))
    span = torch.arange(size, device=pixels.device)
    down, across = (draws[:, :2, None] * (2 * pad + 1)).long().clamp_max(2 * pad).unbind(1)
    across = across + torch.where(draws[:, 2:3] < 0.5, span.flip(0), span)
    images = padded[
        torch.arange(count, device=pixels.device)[:, None, None], (down + span)[:, :, None], across[:, None]
    ]
    brightness, contrast, saturation = (1 + _JITTER * (2 * draws[:, 3:, None, None, None] - 1)).unbind(1)
    images = images * brightness
    grey = images @ images.new_tensor([[0.299], [0.587], [0.114]])
    images = grey + saturation * (images - grey)
    mean = grey.mean((1, 2), keepdim=True)
    return (mean + contrast * (images - mean)).clamp(0, 255)


class EncoderObjective(Objective):
    method: Method = ProtoNet()

    def __init__(self, setup: TrainingSetup) -> None:
        super().__init__(setup)
        spec, recipe = setup.spec, setup.recipe
        if spec.pretrained and spec.arch in BUILT_IN:
            raise UserError(
                f"{spec.arch} has no pretrained weights.",
                Remedy("Fine-tune a timm model", {"arch": "resnet18"}),
                Remedy("Train from scratch", {"pretrained": False}),
            )
        self.preprocessing = default_preprocessing(spec.arch, recipe.size)
        weights = str(timm_files(spec.arch.removeprefix("timm:"))[0]) if spec.pretrained else None
        self.backbone = build_backbone(spec.arch, size=recipe.size, weights=weights)
        self.network = Network(spec.arch, **asdict(self.preprocessing))
        self.dtype = setup.precision
        self.backbone.to(memory_format=torch.channels_last)
        self.train_images, self.val_images = (_Images(part, self.preprocessing) for part in (setup.train, setup.val))
        self.turns = 4 if recipe.augment == "rotations" else 1
        self.episodes = self.validation_episodes(setup.val, recipe.shots or 5)

    def pictures(self, rows: np.ndarray, turns: np.ndarray, generator: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Turned pixels [image, size, size, 3], and the random draws [image, DRAWS] that will augment them."""
        pixels = self.train_images[rows]
        for turn in range(1, self.turns):
            pixels[turns == turn] = np.rot90(pixels[turns == turn], turn, (1, 2))
        draws = generator.random((len(rows), DRAWS), dtype=np.float32)
        return torch.from_numpy(pixels), torch.from_numpy(draws)

    def prepare(self, pixels: Tensor, draws: Tensor) -> Tensor:
        """The backbone's input [image, 3, size, size]."""
        standard = self.setup.recipe.augment == "standard"
        return self.preprocessing.normalise(augment(pixels, draws) if standard else pixels)

    def features(self, backbone: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
        """Vectors and feature maps. Mixed precision: bfloat16 where the device has it, and float16 on older GPUs."""
        with mixed_precision(self.setup.device, self.dtype):
            vectors, maps = backbone(images)
        return vectors.float(), maps

    def pool(self, images: Tensor) -> Pool:
        """Encode prepared images into the vectors, and any feature maps, that the method needs."""
        vectors, maps = self.features(self.backbone, images)
        device = solver_device(images.device)
        wanted = small_maps(maps).to(device) if Needs.FEATURE_MAPS in self.method.needs else None
        return Pool(vectors.to(device), maps=wanted)

    def validate(self) -> ValidationResult:
        parts = np.array_split(np.arange(len(self.setup.val)), len(self.setup.val) // 64 + 1)
        batches = (torch.from_numpy(self.val_images[part]).to(self.setup.device) for part in parts)
        pools = [self.pool(self.preprocessing.normalise(batch)) for batch in batches]
        vectors = torch.cat([pool.vectors for pool in pools])
        maps = [pool.maps for pool in pools if pool.maps is not None]
        if not vectors.isfinite().all():
            raise FloatingPointError
        whole = Pool(vectors, maps=torch.cat(maps) if maps else None)
        return ValidationResult.of(self.method, whole, self.episodes)


class Episodic(EncoderObjective):
    """Trains an encoder end to end through a method's distances, as the FSN paper does."""

    def __init__(self, setup: TrainingSetup) -> None:
        load_plugins(setup.settings.plugins)
        method, recipe = parse_method(setup.spec.method), setup.recipe
        if not method.differentiable:
            raise UserError(
                f"An encoder cannot be trained through {method.name}. Use {', '.join(EPISODIC + SUPERVISED)}."
            )
        super().__init__(setup)
        assert recipe.ways and recipe.shots and recipe.queries
        if isinstance(method, LearnedFSN):
            self.membership = Membership(dim=max(int(FSN(method.dim).dims(torch.tensor(recipe.shots))), 1))
            method = replace(method, network=self.membership)
        self.method, self.shots = method, recipe.shots
        self.draws = EpisodeDraws(setup.train, setup.label, recipe.ways, recipe.shots, recipe.queries, self.turns)

    def draw(self, generator: np.random.Generator) -> tuple[Tensor, ...]:
        rows, turns = self.draws.draw(generator)
        return self.pictures(rows.ravel(), turns.repeat(rows.shape[1]), generator)

    def forward(self, pixels: Tensor, draws: Tensor) -> Tensor:
        pool = self.pool(self.prepare(pixels, draws))
        # LAPACK raises on NaN instead of passing it on.
        if pool.vectors.device.type == "cpu" and not pool.vectors.isfinite().all():
            raise FloatingPointError
        return episode_loss(self.method, pool.vectors.unflatten(0, (self.draws.ways, -1)), self.shots, pool.maps)


class CrossEntropy(EncoderObjective):
    """Trains an encoder with a linear head: the TFH paper's Baseline, equation 1."""

    def __init__(self, setup: TrainingSetup) -> None:
        super().__init__(setup)
        self.codes = setup.train.codes(setup.label)[1]
        size = self.preprocessing.size
        with torch.no_grad():
            dim = self.backbone.eval()(torch.zeros(1, 3, size, size))[0].shape[1]
        self.head = nn.Linear(dim, len(setup.classes) * self.turns)

    def draw(self, generator: np.random.Generator) -> tuple[Tensor, ...]:
        rows = generator.choice(len(self.codes), min(self.setup.recipe.batch or 64, len(self.codes)), replace=False)
        turns = generator.integers(self.turns, size=len(rows))
        return *self.pictures(rows, turns, generator), torch.from_numpy(self.codes[rows] * self.turns + turns)

    def forward(self, pixels: Tensor, draws: Tensor, truth: Tensor) -> Tensor:
        images = self.prepare(pixels, draws)
        vectors, _ = self.features(self.backbone, images)
        return self.loss(self.head(vectors), truth, images)

    def loss(self, logits: Tensor, truth: Tensor, images: Tensor) -> Tensor:
        """The loss of the `logits` [image, class] of the prepared `images`."""
        return nn.functional.cross_entropy(logits, truth)


class Distillation(CrossEntropy):
    """The TFH paper's Baseline-KD, equation 2: 0.5 · CE + 0.5 · T² · KL from a cross-entropy teacher."""

    def __init__(self, setup: TrainingSetup) -> None:
        super().__init__(setup)
        name = setup.spec.teacher
        if name is None:
            raise UserError("Distillation needs a teacher.", _TRAIN_TEACHER, Remedy("Name it", {"teacher": None}))
        teacher = load_encoder(name, setup.settings)
        head = teacher.checkpoint.tensors("head.") if teacher.checkpoint else {}
        if not (head and teacher.checkpoint and teacher.build):
            raise UserError(f"{name} has no classifier, so it cannot teach.", _TRAIN_TEACHER)
        same_classes = teacher.checkpoint.trained_classes == setup.classes
        if (
            not same_classes
            or len(head["bias"]) != self.head.out_features
            or teacher.preprocessing != self.preprocessing
        ):
            raise UserError(
                f"{name} was trained on other classes or another image size. Use the teacher's data and size."
            )
        # In a tuple, so that the teacher is neither trained nor saved.
        self.teacher = (
            teacher.build().eval().to(setup.device),
            head["weight"].to(setup.device),
            head["bias"].to(setup.device),
        )

    def loss(self, logits: Tensor, truth: Tensor, images: Tensor) -> Tensor:
        backbone, weight, bias = self.teacher
        with torch.no_grad():
            teacher_logits = nn.functional.linear(self.features(backbone, images)[0], weight, bias)
        student, teacher = ((values / _TEMPERATURE).log_softmax(-1) for values in (logits, teacher_logits))
        divergence = nn.functional.kl_div(student, teacher, reduction="batchmean", log_target=True)
        return 0.5 * super().loss(logits, truth, images) + 0.5 * _TEMPERATURE**2 * divergence
