"""A request, resolved against the data and the disk as they are now, and the key that its result is found by."""

from importlib.metadata import version

import msgspec

from fsl_core.base.storage import fingerprint
from fsl_core.encoders.networks.checkpoint import CheckpointRef
from fsl_core.specs.data import DataSpec
from fsl_core.specs.request import Spec, kind_name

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
        """With the encoders and the marks that another study of the same data reads."""
        return msgspec.structs.replace(self, encoders=self.encoders | other.encoders, marks=self.marks or other.marks)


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
