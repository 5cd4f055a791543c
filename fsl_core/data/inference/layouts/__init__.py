"""How a tree of files gives labels: the published benchmarks first, then plain class folders."""

from fsl_core.base.errors import UserError
from fsl_core.base.notices import Remedy
from fsl_core.data.inference.layouts import annotated, cifar, folders, fruits
from fsl_core.data.inference.layouts.layout import Layout
from fsl_core.data.sources.source import Source

AS_PLAIN_FOLDERS = Remedy("Read it as plain folders", {"no_guess": "benchmarks"})
_READERS = (
    annotated.cub,
    annotated.dogs,
    annotated.mini_imagenet,
    annotated.aircraft,
    folders.omniglot,
    cifar.cifar100,
    fruits.fruits360,
)


def published(source: Source) -> Layout | None:
    """The layout of a published data set, if the files are one."""
    for reader in _READERS:
        try:
            if layout := reader(source):
                return layout
        except UserError:
            raise
        except (KeyError, ValueError, SyntaxError, OSError) as error:
            raise UserError(
                f"{source.place.name} is laid out like {reader.__name__}, but an annotation file is missing or "
                f"damaged ({error!r}). Download it again.",
                AS_PLAIN_FOLDERS,
            ) from error
    return None
