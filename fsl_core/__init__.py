"""Few-Shot Explorer's library. The names in `__init__.pyi` are its public interface; submodules are internal."""

import lazy_loader

# Each name is loaded on first use, so that `fewshot --help` imports no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
