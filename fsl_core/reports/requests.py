"""A resolved request, whose key identifies its result, and the interface that every kind of request implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import msgspec
import pandas as pd
from msgspec.structs import replace

from fsl_core.base.device import pick_compute
from fsl_core.base.notices import Notice
from fsl_core.base.progress import History, Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.base.storage import fingerprint
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.features import Features
from fsl_core.encoders.networks.checkpoint import CheckpointRef
from fsl_core.specs.data import DataSpec
from fsl_core.specs.request import Spec, kind_name

if TYPE_CHECKING:
    from fsl_core.figures.charts import Chart
    from fsl_core.figures.origin import Origin

S = TypeVar("S", bound=Spec)
Watch = Callable[[History], None]
"""A callback that receives a training's curves as they grow."""

RELEASE = version("fewshot-explorer")


class Inputs(msgspec.Struct, frozen=True):
    """The content behind the names in a request. What a result does not depend on stays empty."""

    items: str = ""
    labels: str = ""
    """Like `items`, a digest of the data as it was read. The filter and the label edits are in the DataSpec."""
    encoders: dict[str, str] = {}
    checkpoints: dict[str, CheckpointRef] = {}
    plugins: tuple[str, ...] = ()
    model: str = ""
    arithmetic: str = ""
    release: str = ""
    marks: str = ""
    """The digest of the masks and boxes, where patches are read."""

    def joined(self, other: "Inputs") -> "Inputs":
        """These inputs, with the encoders and the marks that another study of the same data reads."""
        return replace(self, encoders=self.encoders | other.encoders, marks=self.marks or other.marks)


class Request(msgspec.Struct, frozen=True):
    data: DataSpec
    spec: Spec
    inputs: Inputs
    """Empty in a request that version 1 stored, which is therefore never taken for a present one."""

    @property
    def kind(self) -> str:
        """The name of its kind, such as "compare"."""
        return kind_name(self.spec)

    @property
    def key(self) -> str:
        """Equal keys give equal results. No other identity of a result exists."""
        return fingerprint(self)

    def for_any_items(self) -> "Request":
        """The request without the digests that change when an item comes or goes."""
        return replace(self, inputs=replace(self.inputs, items="", labels=""))

    def changes_from(self, earlier: "Request") -> list[str]:
        """What differs from an earlier request, as phrases such as "the labels"."""
        now, then = self.inputs, earlier.inputs
        if now.release != then.release:
            return ["the release of Few-Shot Explorer"]
        differs = {
            "the settings": self.spec != earlier.spec,
            "the filter": self.data.where != earlier.data.where,
            "the images": now.items != then.items,
            "the labels": (now.labels, self.data.edits) != (then.labels, earlier.data.edits),
            "the masks or boxes": now.marks != then.marks,
            "the encoders": now.encoders != then.encoders,
            "the checkpoints": now.checkpoints != then.checkpoints,
            "the plugins": now.plugins != then.plugins,
            "the classifier": now.model != then.model,
            "the device": now.arithmetic != then.arithmetic,
        }
        found = [what for what, changed in differs.items() if changed]
        return found or ([] if self.key == earlier.key else ["where or how the data is read"])


@dataclass(frozen=True)
class ResultView:
    """The parts from which a result's display, table and charts are made."""

    summary: str
    """The repr."""
    sentences: Sequence[str]
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """Rounded, for people."""
    caption: str
    notes: Sequence[str | Notice]
    frame: pd.DataFrame
    charts: Callable[[], Mapping[str, "Chart"]]
    """By name, the likeliest to be wanted first."""
    origin: "Origin | None" = None


@dataclass(frozen=True)
class Kind(ABC, Generic[S]):
    """A spec, with the data and the settings that it runs on."""

    dataset: Dataset
    spec: S
    settings: Settings
    progress: Progress = silent

    reads_data: ClassVar[bool] = True
    reads_labels: ClassVar[bool] = True
    answers_unreadable: ClassVar[bool] = False
    """Whether its result has a place for the items that cannot be read, so that it runs even if all are such."""
    uses_all_cores: ClassVar[bool] = False
    """Whether its job is mostly encoding, during which the app has nothing to compute."""
    takes_items_as_found: ClassVar[bool] = False
    """Whether its job starts even if items have come or gone. Its result is then not to be looked up by its key."""
    checked_before: ClassVar[bool] = True
    """Whether its job refuses to start on inputs that have changed since it was asked for."""
    checked_after: ClassVar[bool] = True
    """Whether its job fails if they changed while it ran. A result that is looked up by its key needs that."""

    @abstractmethod
    def resolve(self) -> tuple[S, Inputs]:
        """The spec with its defaults filled in, and the digests of what it names. Nothing is encoded or run."""

    @abstractmethod
    def run(self) -> Any:
        """Compute the result."""

    def store(self, folder: Path, watch: Watch) -> None:
        """Run as a job, and write the result into the job's folder, unless `run` keeps it elsewhere."""
        self.run()

    @staticmethod
    def load(folder: Path) -> Any:
        """Read what `store` wrote."""
        raise NotImplementedError

    @staticmethod
    def view(result: Any) -> ResultView:
        """How the result of a public function shows itself."""
        raise NotImplementedError

    def request(self) -> Request:
        """`resolve`, with the inputs that all kinds share. Resolving it again gives the same key unless one changed."""
        spec, inputs = self.resolve()
        inputs = replace(inputs, release=RELEASE)
        if not self.reads_data:
            return Request(DataSpec(""), spec, inputs)
        data, whole = self.dataset.spec, self.dataset.whole
        device, dtype = pick_compute(self.settings)
        inputs = replace(inputs, items=whole.items.identity, arithmetic=f"{device.type} {dtype}")
        if self.answers_unreadable and whole.unreadable:
            faults = [(item.id, item.reason) for item in whole.unreadable]
            inputs = replace(inputs, items=fingerprint(inputs.items, faults))
        if self.reads_labels or data.where:  # a filter reads the labels too
            inputs = replace(inputs, labels=whole.labels_identity)
        return Request(data if self.reads_labels else replace(data, edits={}), spec, inputs)

    def encoders(self, *names: str | None) -> dict[str, str]:
        """The identity of each of these encoders, by its full name."""
        found = [Features.of(self.dataset, name, self.settings) for name in names]
        return {features.name: features.identity for features in found}
