"""Put the classes of joined tables together as labellings."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from fsl_core.base.errors import listing
from fsl_core.base.notices import Notice, Remedy, info
from fsl_core.data.cells import whole_numbers, without_point
from fsl_core.data.dataset import Dataset, Labelling, LabelOrigin
from fsl_core.data.headings import is_bookkeeping
from fsl_core.data.split_names import split_in
from fsl_core.data.tables.joining import join
from fsl_core.data.tables.label_file import LabelFile
from fsl_core.data.tables.table import Table, report
from fsl_core.specs.data import DataSpec


def with_given_table(dataset: Dataset, spec: DataSpec) -> Dataset:
    """The dataset with the labellings of the spec's table, whose rows name its ids."""
    ids = dataset.ids.tolist()
    labels, notices = merged([join(LabelFile.given(spec, ids))], ids, spec)
    return dataset.relabel(labels).with_notices(*notices)


def merged(tables: Sequence[Table], ids: Sequence[str], spec: DataSpec) -> tuple[dict[str, Labelling], list[Notice]]:
    """The labellings of all the tables, and notices. Headings that differ only in letter case are one labelling."""
    givers_of = defaultdict(list)
    for table in tables:
        for heading in table.columns:
            givers_of[heading.casefold()].append((table, heading))
    notices = _descriptions(tables) + [notice for table in tables for notice in table.notices]
    labels, conflicts = {}, []
    for givers in givers_of.values():
        heading = givers[0][1]
        classes, disputed = _agreed(givers)
        conflicts += [f"{id_} ({heading}: {' or '.join(sorted(names))})" for id_, names in disputed.items()]
        if "numbers" not in spec.no_guess and (wholes := whole_numbers(classes.values())):
            classes = {id_: wholes.get(name, name) for id_, name in classes.items()}
            if not is_bookkeeping(heading):
                remedy = Remedy("Keep them as they are written", {"no_guess": "numbers"})
                notices.append(info("whole-numbers", f"In '{heading}', 1.0 is read as 1, and so on.", remedy))
        from_tool = any(table.from_tool for table, _ in givers)
        labels[heading] = Labelling(classes, LabelOrigin(listing([table.name for table, _ in givers], 3), from_tool))
    names = listing([table.name for table in tables], 3)
    scopes = tuple({table.scope for table in tables})
    named = {id_ for table in tables for id_ in table.keys}
    unnamed = [id_ for id_ in ids if id_ not in named and id_.startswith(scopes)]
    notices += report("files-without-row", names, "Files without a row", unnamed)
    notices += report("conflicting-files", names, "The files disagree, left unlabelled", conflicts)
    return labels, notices


def splits_by_file(tables: Sequence[Table]) -> Labelling | None:
    """The split of each image, if train.txt, val.txt and the like divide them."""
    splits = [(table, split) for table in tables if (split := split_in(PurePosixPath(table.name).stem))]
    classes = {id_: split for table, split in splits for id_ in table.keys}
    if len({split for _, split in splits}) < 2 or len(classes) < sum(len(table.keys) for table, _ in splits):
        return None
    return Labelling(classes, LabelOrigin("the names of the label files"))


def _agreed(givers: Sequence[tuple[Table, str]]) -> tuple[dict[str, str], dict[str, set[str]]]:
    """The classes of one column, and the disputed ones by id. A `metadata` table overrules an earlier one."""
    classes: dict[str, str] = {}
    disputed: dict[str, set[str]] = defaultdict(set)
    for table, heading in givers:
        overrules = PurePosixPath(table.name).stem.lower() == "metadata"
        for id_, name in zip(table.keys, table.columns[heading], strict=True):
            earlier = classes.get(id_)
            if overrules or not earlier:
                classes[id_] = name
            elif name and without_point(name) != without_point(earlier):
                disputed[id_] |= {earlier, name}
    return classes | dict.fromkeys(disputed, ""), {} if is_bookkeeping(heading) else disputed


def _descriptions(tables: Sequence[Table]) -> list[Notice]:
    """A notice for each way in which files were read."""
    alike = defaultdict(list)
    for table in tables:
        sheet = f", sheet '{table.sheet}'" if table.sheet else ""
        column = f", with the images named in '{table.key_column}'" if table.key_column else ""
        alike[f"a {table.kind}{sheet}{column}"].append(table.name)
    return [info("label-file", f"Read {listing(names, 4)} as {how}.") for how, names in alike.items()]
