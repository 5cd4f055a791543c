"""The request for data."""

from pathlib import PurePath

import msgspec

Labels = dict[str, dict[str, str]]
"""Labelling -> item id -> class."""

DEMO = "demo"

GUESSES = {
    "masks": "Set masks aside",
    "splits": "Take folders such as train and test for splits",
    "folders": "Pass over folders such as images, and a copy of the data inside itself",
    "test": "Hold out a test split of the same classes",
    "names": "Take classes from file names",
    "tables": "Read the label files that lie with the images",
    "numbers": "Read 1.0 in a table as 1",
    "tags": "Give each tag in a cell a labelling of its own",
    "sources": "Keep a model's guesses out of every figure",
    "seen": "Test no trained network on images that it saw",
    "channels": "Make one image of grey files that each hold a channel",
    "alpha": "Read a fourth band of measurements as a band, not as transparency",
    "benchmarks": "Recognise published data sets",
}
"""What is worked out from the files unless the user says otherwise."""


class Rename(msgspec.Struct, frozen=True):
    """A new name for a class of a labelling."""

    column: str
    old: str
    new: str
    merges: bool = False
    """Whether `new` was a class already."""


class DataSpec(msgspec.Struct, frozen=True):
    """All that says how to open data. An open Dataset carries one, with absolute paths, that opens it again."""

    data: str = DEMO
    table: str | None = None
    where: tuple[str, ...] = ()
    file_column: str | None = None
    edits: Labels = {}
    """The labels that were assigned in the app."""
    regions: bool = False
    """Whether the annotated boxes are the items."""
    exclude: tuple[str, ...] = ()
    """Globs of the files to leave out."""
    from_name: tuple[str, ...] = ()
    """`COLUMN=REGEX`: a labelling from the pattern's first group on each id."""
    name_encoding: str | None = None
    """The codec of a zip's names, where they are not UTF-8."""
    intensity: str | None = None
    """`LOW,HIGH`: the values that are black and white in images of more than 8 bits."""
    bands: str | None = None
    """The bands or channels that are shown, counted from 1, such as `4,3,2`."""
    masks: tuple[str, ...] = ()
    """Globs of the files that are masks, in place of the guess."""
    sheet: str | None = None
    """The workbook's sheet that holds the labels."""
    no_guess: tuple[str, ...] = ()
    """The GUESSES that are not to be made."""
    channels: str | None = None
    """How the files of an image's channels are named, in the order of its bands, such as `w1,w2,w3`."""

    @property
    def title(self) -> str:
        """The data's name with its filter, before it has been opened."""
        name = "demo (synthetic)" if self.data == DEMO else PurePath(self.data).name
        return ", ".join([name, *self.narrowing])

    @property
    def narrowing(self) -> tuple[str, ...]:
        """The options that decide which items there are and how they look, in a few words each."""
        regions = ["regions"] if self.regions else []
        without = [f"without {pattern}" for pattern in (*self.exclude, *self.masks)]
        with_masks = ["with masks as images"] if "masks" in self.no_guess and not self.masks else []
        pixels = [f"{name} {value}" for name in ("channels", "bands", "intensity") if (value := getattr(self, name))]
        return (*regions, *self.where, *without, *with_masks, *pixels)


def titled(name: str, narrowing: tuple[str, ...]) -> str:
    """The data's name as a result or an export gives it."""
    return f"{name} ({', '.join(narrowing)})" if narrowing else name
