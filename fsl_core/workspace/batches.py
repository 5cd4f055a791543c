"""Find a batch's latest predictions, and a place for its sorted copies."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from fsl_core.base.errors import UserError
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.data.opening import located
from fsl_core.reports.requests import Request
from fsl_core.specs.data import DataSpec
from fsl_core.specs.request import PredictionSpec
from fsl_core.workspace.jobs import Job, jobs


def was_predicted(data: DataSpec, settings: Settings) -> bool:
    """Whether any classifier has been applied to the data at this path."""
    with suppress(UserError):
        path = located(data, settings).data
        return any(request.data.data == path for _, request in _runs(settings))
    return False


def latest_run(request: Request, settings: Settings) -> Job | None:
    """The newest job for these predictions, whichever images the data had then, and whatever the model was called."""
    return next((job for job, asked in _runs(settings) if _lasting(asked) == _lasting(request)), None)


def _runs(settings: Settings) -> Iterator[tuple[Job, Request]]:
    for job in jobs("predict", settings):
        with suppress(UserError):
            yield job, job.file.request


def _lasting(request: Request) -> Request:
    assert isinstance(request.spec, PredictionSpec)
    return replace(request.for_any_items(), spec=replace(request.spec, model=""))


def sorting_folder(dataset: Dataset, settings: Settings) -> Path:
    """A new folder beside the data. For an upload or a download, it is in the data root or the home folder."""
    parent, root = Path(dataset.spec.data).parent, settings.data_root
    is_own = parent.is_absolute() and not parent.is_relative_to(settings.work_dir.resolve())
    if not is_own or (root and not parent.is_relative_to(root)):
        parent = root or Path.home()
    paths = (parent / f"{dataset.name}-sorted{f'-{number}' if number > 1 else ''}" for number in count(1))
    return next(path for path in paths if not path.exists())
