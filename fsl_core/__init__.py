"""Few-Shot Explorer's library. The names in `__all__` are its public interface; submodules are internal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fsl_core.assessment.run import assess
    from fsl_core.classifier.estimator import FewShotClassifier
    from fsl_core.classifier.model import load_model
    from fsl_core.data.opening import open_data
    from fsl_core.diagnostics.run import diagnose
    from fsl_core.embeddings.embed import embed
    from fsl_core.errors import UserError
    from fsl_core.evaluation.compare import compare
    from fsl_core.methods.registry import register_method

__all__ = [
    "FewShotClassifier",
    "UserError",
    "assess",
    "compare",
    "diagnose",
    "embed",
    "load_model",
    "open_data",
    "register_method",
]

# Loaded on first use, so that `fewshot --help` imports no torch.
_MODULES = {
    "FewShotClassifier": "classifier.estimator",
    "UserError": "errors",
    "assess": "assessment.run",
    "compare": "evaluation.compare",
    "diagnose": "diagnostics.run",
    "embed": "embeddings.embed",
    "load_model": "classifier.model",
    "open_data": "data.opening",
    "register_method": "methods.registry",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'fsl_core' has no attribute {name!r}")
    return getattr(import_module(f"fsl_core.{_MODULES[name]}"), name)
