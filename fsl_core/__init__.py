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
    from fsl_core.methods.method import Fitted, Method, Needs
    from fsl_core.methods.options import option
    from fsl_core.methods.pool import Queries
    from fsl_core.methods.registry import register_method
    from fsl_core.methods.support import Support
    from fsl_core.notebook.plots import plot_energy, plot_map, plot_subspaces
    from fsl_core.notebook.training import train_encoder, train_hallucinator, train_membership

__all__ = [
    "FewShotClassifier",
    "Fitted",
    "Method",
    "Needs",
    "Queries",
    "Support",
    "UserError",
    "assess",
    "compare",
    "diagnose",
    "embed",
    "load_model",
    "open_data",
    "option",
    "plot_energy",
    "plot_map",
    "plot_subspaces",
    "register_method",
    "train_encoder",
    "train_hallucinator",
    "train_membership",
]

# Loaded on first use, so that `fewshot --help` imports no torch.
_MODULES = {
    "FewShotClassifier": "classifier.estimator",
    "Fitted": "methods.method",
    "Method": "methods.method",
    "Needs": "methods.method",
    "Queries": "methods.pool",
    "Support": "methods.support",
    "UserError": "errors",
    "assess": "assessment.run",
    "compare": "evaluation.compare",
    "diagnose": "diagnostics.run",
    "embed": "embeddings.embed",
    "load_model": "classifier.model",
    "open_data": "data.opening",
    "option": "methods.options",
    "plot_energy": "notebook.plots",
    "plot_map": "notebook.plots",
    "plot_subspaces": "notebook.plots",
    "register_method": "methods.registry",
    "train_encoder": "notebook.training",
    "train_hallucinator": "notebook.training",
    "train_membership": "notebook.training",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'fsl_core' has no attribute {name!r}")
    return getattr(import_module(f"fsl_core.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
