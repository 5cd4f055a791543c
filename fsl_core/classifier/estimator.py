"""Any method that works on vectors, as a scikit-learn estimator."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fsl_core.classifier.calibration import calibrate, distances_to_support, probabilities
from fsl_core.data.dataset import Dataset
from fsl_core.device import pick_device
from fsl_core.embeddings.embed import Embeddings
from fsl_core.episodes.episode import check_size, padded
from fsl_core.episodes.sampling import rows_by_class
from fsl_core.errors import UserError
from fsl_core.methods.registry import parse_method
from fsl_core.methods.task import Pool

_DTYPES = [np.float64, np.float32]


class FewShotClassifier(ClassifierMixin, BaseEstimator):
    """`method` is a name with options, such as "fsn:dim=8". `device` is auto, cpu, cuda or mps."""

    def __init__(self, method: str = "auto", *, device: str = "auto") -> None:
        self.method = method
        self.device = device

    def fit(self, X: ArrayLike, y: ArrayLike) -> "FewShotClassifier":
        """`X` is the support, [image, dim], and `y` its classes. Shots may be unequal."""
        support, labels = validate_data(self, X, y, dtype=_DTYPES, order="C", copy=True)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise UserError("The support has only one class. Give images of at least two.")
        self._rows = padded(rows_by_class(codes, len(self.classes_)))
        check_size(len(self._rows), self._rows.shape[1])
        embeddings = Embeddings(Dataset("the support", np.arange(len(support)), {}), support, pick_device(self.device))
        self._method, pool = parse_method(self.method).bind(embeddings), Pool.of(embeddings)
        self._support = pool.vectors
        self._sharpness = calibrate(self._method, pool, self._rows).sharpness
        return self

    def distances(self, X: ArrayLike) -> np.ndarray:
        """[query, class], in the order of `classes_`. The nearest class wins."""
        check_is_fitted(self)
        queries = torch.tensor(validate_data(self, X, dtype=_DTYPES, order="C", reset=False))
        return distances_to_support(self._method, self._support, self._rows, queries).cpu().numpy()

    def predict(self, X: ArrayLike) -> np.ndarray:
        nearest = self.distances(X).argmin(1)
        return self.classes_[nearest]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities calibrated by leave-one-out on the support, where it has shots enough."""
        distances = torch.from_numpy(self.distances(X))
        return probabilities(self._method, distances, self._sharpness)
