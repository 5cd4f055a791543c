"""Any method that works on vectors, as a scikit-learn estimator."""

import warnings
from contextlib import suppress
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fsl_core.base.errors import UserError
from fsl_core.base.settings import Settings
from fsl_core.classifier.fitting import fit_classifier
from fsl_core.classifier.predictor import Outputs
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import Vectors
from fsl_core.data.outsized import Outsized
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods.episodes import Pool
from fsl_core.methods.method import options_of
from fsl_core.methods.registry import load_plugins, method_text, parse_method, split_text
from fsl_core.methods.subspace import Subspace
from fsl_core.validation.plan import TrialPlan

_DTYPES = [np.float64, np.float32]
_OPTION = "method__"


class FewShotClassifier(ClassifierMixin, BaseEstimator):
    """`method` is a name with options, such as "fsn:dim=8". `device` is auto, cpu, cuda or mps.

    Each option is also a parameter for `set_params` and a grid search, as in `method__dim`.
    """

    def __init__(self, method: str = "auto", *, device: str = "auto") -> None:
        self.method = method
        self.device = device

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # scikit-learn scores on round blobs in a plane, where a subspace is a line that runs through the other classes.
        tags.classifier_tags.poor_score = split_text(str(self.method))[0].lower() == Subspace.name
        return tags

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """With `deep`, the method's options too."""
        parameters = super().get_params(deep)
        if deep and isinstance(self.method, str):
            with suppress(UserError):  # a wrong method is named by `fit`
                method = parse_method(self.method)
                parameters |= {_OPTION + name: getattr(method, name) for name in options_of(method)}
        return dict(parameters)

    def set_params(self, **parameters: object) -> Self:
        """An option goes into the text of `method`, and None takes it out."""
        options = {key.removeprefix(_OPTION): value for key, value in parameters.items() if key.startswith(_OPTION)}
        super().set_params(**{key: value for key, value in parameters.items() if not key.startswith(_OPTION)})
        if options:
            name, present = split_text(self.method)
            text = method_text(name, {**present, **options})
            parse_method(text)
            self.method = text
        return self

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """`X` is the support, [image, dim], and `y` its classes, [image]. Shots may be unequal."""
        support, labels = validate_data(self, X, y, dtype=_DTYPES, order="C", copy=True)
        check_classification_targets(labels)
        outsized = Outsized.among(support)
        for sentence in outsized.warnings(np.char.add("row ", np.arange(len(support)).astype(str))):
            warnings.warn(sentence, stacklevel=2)
        if outsized.ruinous.any():
            support, labels = support[~outsized.ruinous], labels[~outsized.ruinous]
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise UserError("The support has only one class. Give images of at least two.")
        settings = Settings.from_environment(self.device)
        load_plugins(settings.plugins)
        embeddings = Embeddings(Dataset("the support", Vectors(np.arange(len(support)), support)), support, settings)
        self._predictor = fit_classifier(parse_method(self.method), embeddings, TrialPlan.of_codes(codes)).predictor
        return self

    def distances(self, X: ArrayLike) -> np.ndarray:
        """[query, class] for `X` [query, dim], in the order of `classes_`. The nearest class wins."""
        return self._outputs(X).distances.cpu().numpy()

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Classes [query] for `X` [query, dim]."""
        nearest = self.distances(X).argmin(1)
        return self.classes_[nearest]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities [query, class], calibrated by leave-one-out on the support where it has shots enough."""
        return self._outputs(X).logits.softmax(1).cpu().numpy()

    def _outputs(self, X: ArrayLike) -> Outputs:
        check_is_fitted(self)
        queries = torch.tensor(validate_data(self, X, dtype=_DTYPES, order="C", reset=False))
        return self._predictor.outputs(Pool(queries.to(self._predictor.fitted.support.pool.vectors)))
