"""Put the classes from several label files together."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from fsl_core.base.errors import listing
from fsl_core.data.cells import whole_numbers, without_point
from fsl_core.data.dataset import Labelling, LabelOrigin
from fsl_core.data.headings import is_bookkeeping
from fsl_core.data.split_names import split_in
from fsl_core.data.tables.joining import Joined, join_given, report
from fsl_core.specs.data import DataSpec


@dataclass(frozen=True)
class Merged:
    """The labellings of all files, and what the user should know of them."""

    labels: dict[str, Labelling]
    account: list[str]
    warnings: list[str]


def given_labels(spec: DataSpec, content: bytes, ids: Sequence[str]) -> Merged:
    """What the spec's table, whose bytes are `content`, says of `ids`."""
    return merged([join_given(spec, content, ids)], ids, spec)


def merged(files: Sequence[Joined], ids: Sequence[str], spec: DataSpec) -> Merged:
    """Columns whose headings differ only in letter case are one, and 1.0 is 1 unless the spec forbids it."""
    columns: dict[str, list[tuple[Joined, str]]] = defaultdict(list)
    for file in files:
        for heading in file.labels:
            columns[heading.casefold()].append((file, heading))
    account = _descriptions(files)
    warnings = [warning for file in files for warning in file.warnings]
    labels, conflicts = {}, []
    for givers in columns.values():
        heading = givers[0][1]
        classes, disputed = _agreed(givers)
        conflicts += [f"{id_} ({heading}: {' or '.join(sorted(names))})" for id_, names in disputed.items()]
        if "numbers" not in spec.no_guess and (whole := whole_numbers(classes)) is not classes:
            classes = whole
            if not is_bookkeeping(heading):
                account.append(f"In '{heading}', 1.0 is read as 1, and so on. To undo this, pass --no-guess numbers.")
        origin = LabelOrigin(
            listing([file.name for file, _ in givers], 3), any(file.table.from_tool for file, _ in givers)
        )
        labels[heading] = Labelling(classes, origin)
    names = listing([file.name for file in files], 3)
    folders = tuple({file.folder for file in files})
    named = set().union(*(file.named for file in files))
    warnings += report(
        names, "Files without a row", [id_ for id_ in ids if id_ not in named and id_.startswith(folders)]
    )
    warnings += report(names, "The files disagree, left unlabelled", conflicts)
    return Merged(labels, account, warnings)


def splits_by_file(files: Sequence[Joined]) -> Labelling | None:
    """The split of each image, if train.txt, val.txt and the like divide them."""
    splits = [(file, split) for file in files if (split := split_in(PurePosixPath(file.name).stem))]
    classes = {id_: split for file, split in splits for id_ in file.named}
    if len({split for _, split in splits}) < 2 or len(classes) < sum(len(file.named) for file, _ in splits):
        return None
    return Labelling(classes, LabelOrigin("the names of the label files"))


def _agreed(givers: Sequence[tuple[Joined, str]]) -> tuple[dict[str, str], dict[str, set[str]]]:
    """The classes of one column, and those that are disputed. A `metadata` table overrules an earlier one."""
    first, heading = givers[0]
    classes = dict(first.labels[heading])
    disputed: dict[str, set[str]] = defaultdict(set)
    for file, heading in givers[1:]:
        overrules = PurePosixPath(file.name).stem.lower() == "metadata"
        for id_, name in file.labels[heading].items():
            earlier = classes.get(id_)
            if overrules or not earlier:
                classes[id_] = name
            elif name and without_point(name) != without_point(earlier):
                disputed[id_] |= {earlier, name}
    return classes | dict.fromkeys(disputed, ""), {} if is_bookkeeping(heading) else disputed


def _descriptions(files: Sequence[Joined]) -> list[str]:
    """A sentence for each way in which files were read."""
    alike = defaultdict(list)
    for file in files:
        table = file.table
        sheet = f", sheet '{table.sheet}'" if table.sheet else ""
        column = f", with the images named in '{table.file_column}'" if table.file_column else ""
        alike[f"a {table.kind}{sheet}{column}"].append(file.name)
    return [f"Read {listing(names, 4)} as {how}." for how, names in alike.items()]
