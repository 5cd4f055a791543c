"""Whether a heat map is faithful: blurring its hottest places must hurt the prediction more than blurring others."""

import numpy as np
from PIL import Image, ImageFilter

from benchmarks.measuring import Rows, real, scratch
from fsl_core import embed, open_data
from fsl_core.classifier.fitting import fit_model
from fsl_core.classifier.heat.heat_map import model_heat
from fsl_core.validation.episodes.building import random_episode
from fsl_core.validation.plan import TrialPlan

_SHARE = 0.15  # of the image
_BLUR = 0.06  # the radius, as a share of the longer side


def _blurred(image: Image.Image, evidence: np.ndarray) -> Image.Image:
    hottest = Image.fromarray(evidence > np.quantile(evidence, 1 - _SHARE)).resize(image.size)
    return Image.composite(image.filter(ImageFilter.GaussianBlur(_BLUR * max(image.size))), image, hottest)


def deletion() -> Rows:
    dataset, generator = open_data(real("cub-sample.zip")), np.random.default_rng(0)
    episode = random_episode(TrialPlan.of_labels(dataset, "label"), 5, 5, 8, 0)
    for encoder in ("resnet18", "dinov2-small", "dinov2-small+layers"):
        support = embed(dataset.take(dataset.rows(episode.support)), encoder)
        model = fit_model(support, episode.support, "auto", "label")[0]
        queries = embed(dataset.take(dataset.rows(episode.queries)), encoder)
        maps = [model_heat(model, queries, row) for row in range(len(queries.dataset))]
        changed = []
        for shifted in (True, False):
            (folder := scratch(f"{encoder}-{shifted}")).mkdir()
            for number, heat in enumerate(maps):
                # The control blurs the same shapes in another place.
                shift = generator.integers(1, heat.evidence.shape) if shifted else (0, 0)
                _blurred(heat.image, np.roll(heat.evidence, tuple(shift), (0, 1))).save(folder / f"{number:03d}.png")
            now = model.predict(open_data(folder))["prediction"]
            changed.append(f"{(now != [heat.subject for heat in maps]).sum()} changed")
        yield f"{len(maps)} predictions with {_SHARE:.0%} blurred, `{encoder}`", changed[0], changed[1], ""
