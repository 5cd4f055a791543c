"""From labelled embeddings to a classifier that can be saved."""

from collections.abc import Mapping

import numpy as np

from fsl_core.base.errors import UserError
from fsl_core.classifier.info import ModelEncoder, ModelInfo
from fsl_core.classifier.model import Model
from fsl_core.classifier.predictor import Predictor
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import Vectors
from fsl_core.data.reading import PixelReading
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.geometry.neighbours import neighbours
from fsl_core.methods.featurizer import MOST_UNLABELLED
from fsl_core.methods.method import Method, Needs
from fsl_core.methods.registry import parse_method
from fsl_core.methods.support import Support


def rows_to_fit(dataset: Dataset, support: Mapping[str, str], method: Method, label: str | None) -> np.ndarray:
    """The support's, and then as many without a class as the method learns from."""
    rows = dataset.rows(support)
    if not label or Needs.SURROUNDINGS not in method.needs:
        return rows
    unlabelled = np.setdiff1d(np.flatnonzero(dataset.codes(label)[1] < 0), rows)
    return np.concatenate([rows, np.sort(np.random.default_rng(0).permutation(unlabelled)[:MOST_UNLABELLED])])


def fit_model(
    embeddings: Embeddings,
    support: Mapping[str, str],
    method: str,
    label: str | None,
    groups: np.ndarray | None = None,
    group: str | None = None,
) -> Model:
    """`support` maps each support image's id to its class. A method may learn from the images that have no `label`.

    `groups` [item of the embeddings] are left out whole in the calibration, and `group` is their labelling, if any.
    """
    classes, codes = np.unique(np.array(list(support.values()), dtype=object), return_inverse=True)
    if len(classes) < 2:
        raise UserError("A classifier needs labelled images of at least two classes. Label some more.")
    dataset, parsed = embeddings.dataset, parse_method(method)
    rows = dataset.rows(support)
    chosen = embeddings.take(rows)
    beside = embeddings.vectors[rows_to_fit(dataset, support, parsed, label)[len(rows) :]]
    own_groups = chosen.dataset.groups(label) if groups is None else groups[rows]
    if own_groups is not None and len(np.unique(own_groups)) == len(rows):
        own_groups = None
    predictor = Predictor.fit(parsed, chosen, codes, own_groups, tuple(classes.tolist()), beside)
    return model_of(predictor, chosen, tuple(classes.tolist()), method, label, group)


def model_of(
    predictor: Predictor,
    support: Embeddings,
    classes: tuple[str, ...],
    method: str,
    label: str | None,
    group: str | None,
) -> Model:
    """`support` is what the predictor was fitted on, and `method` the text that names it."""
    dataset, fitted_on = support.dataset, predictor.fitted.support
    encoders = [ModelEncoder(own.encoder.lasting_name, own.encoder.identity) for own in support.encodings]
    first, *further = encoders or [ModelEncoder(support.name, support.features.identity)]
    info = ModelInfo(
        method=method,
        label=label,
        data=dataset.name,
        classes=classes,
        support=tuple(dataset.ids.tolist()),
        digests=tuple(dataset.items.contents.tolist()) if dataset.has_images else None,
        encoder=first,
        calibration=predictor.calibration,
        reach=_reach(fitted_on),
        reading=dataset.images.reading if dataset.has_images else PixelReading(),
        further_encoders=tuple(further),
        group=group,
        dimensions=dataset.items.dimensions if isinstance(dataset.items, Vectors) else (),
    )
    tensors = {"support": fitted_on.pool.vectors, "rows": fitted_on.rows[0]} | predictor.method.state(predictor.fitted)
    on_cpu = {name: tensor.detach().cpu() for name, tensor in tensors.items()}
    return Model(info, on_cpu, {fitted_on.rows.device: predictor})


def _reach(support: Support) -> tuple[float, ...] | None:
    """A class of one image gets the largest of the others'."""
    classes = [support.pool.vectors[rows[rows >= 0]] for rows in support.rows[0]]
    own = [float(neighbours(vectors, 1)[0].max()) if len(vectors) > 1 else None for vectors in classes]
    known = [distance for distance in own if distance is not None]
    return tuple(max(known) if distance is None else distance for distance in own) if known else None
