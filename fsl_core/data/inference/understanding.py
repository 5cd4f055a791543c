"""Decide which of a source's files are the images and what their labels are, with a notice of each decision."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

import msgspec

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Notice, Remedy, info, warning
from fsl_core.data.annotations.masks import Masks, find_masks, given_masks
from fsl_core.data.dataset import Labelling, LabelOrigin
from fsl_core.data.headings import are_parts, is_bookkeeping, words
from fsl_core.data.inference import naming
from fsl_core.data.inference.benchmarks import AS_PLAIN_FOLDERS, published
from fsl_core.data.inference.discovery import Discovery, column_of_classes, names_patients
from fsl_core.data.inference.layout import CLASS_FOLDERS, FLAT_FOLDER, FOLDER_NAMES, Layout, class_folders, images_in
from fsl_core.data.pixels.recognising import why_undecoded
from fsl_core.data.sources.source import Source
from fsl_core.data.tables.joining import merged, splits_by_file
from fsl_core.data.tables.label_files import ONE_HOT
from fsl_core.data.tables.table import HoldsBoxes, Table
from fsl_core.data.text import DAMAGE
from fsl_core.specs.data import GUESSES, DataSpec, Labels

_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar")

_RECORD = "record.json"


def understand(source: Source, spec: DataSpec) -> Layout:
    """The source's images with their labels. No image is read, but for a few that are named like masks."""
    if unknown := set(spec.no_guess) - GUESSES.keys():
        remedy = Remedy(f"Choose among {', '.join(GUESSES)}", {"no_guess": None})
        raise UserError(f"There is no guess called '{min(unknown)}'.", remedy)
    if reports := _report_files(source):
        source = replace(source, stamps={id_: stamp for id_, stamp in source.stamps.items() if id_ not in reports})
    image_files = images_in(source)
    benchmark = None if "benchmarks" in spec.no_guess else published(source)
    images = benchmark.ids if benchmark else image_files
    left_out, notices = naming.excluded(list({*source.stamps, *images}) if spec.exclude else [], spec.exclude)
    others = sorted(source.stamps.keys() - image_files - left_out)
    if undecoded := {id_: why for id_ in others if not benchmark and (why := why_undecoded(id_))}:
        source = replace(source, skipped=(*source.skipped, *undecoded.items()))
        others = [id_ for id_ in others if id_ not in undecoded]

    masks = _masks(source, images, spec, guess=benchmark is None)
    photos = [id_ for id_ in images if id_ not in masks.photo_of]
    ids = [id_ for id_ in photos if id_ not in left_out]
    if photos and not ids:
        raise naming.nothing_left(spec.exclude)
    if benchmark:
        layout = _with_origin(replace(benchmark, ids=ids), f"the layout of {benchmark.name}")
        layout = layout.with_notices(info("benchmark", f"Recognised as {benchmark.name}.", AS_PLAIN_FOLDERS))
    else:
        layout = class_folders(source, ids, spec.no_guess, beside_masks=bool(masks.photo_of))
        layout = _with_origin(layout, FOLDER_NAMES)
    if not ids:
        return layout

    tables = []
    discovery = Discovery(source, others, photos, spec)
    if spec.table:
        tables = _given_table(discovery, spec)
    elif "tables" not in spec.no_guess and others:
        tables = discovery.search(layout.labels.get("label", {}), only_tools=benchmark is not None or spec.regions)
        notices += discovery.notices
    layout = _with_masks(layout, masks, left_out)
    layout = _with_tables(layout, tables, spec)
    layout = _with_names(layout, spec, guess=not benchmark)
    if reports:
        notices.append(info("own-report", "A report of this program lies among the files, and was passed over."))
    if not benchmark:
        read = {name for table in tables for name in (table.name, *table.other_files)}
        if spec.table and Path(spec.table).is_relative_to(source.place):
            read.add(Path(spec.table).relative_to(source.place).as_posix())
        notices += _other_files([id_ for id_ in others if id_ not in read])
    return layout.with_notices(*notices)


def _with_origin(layout: Layout, origin: str) -> Layout:
    labels: Labels = {column: Labelling(classes, LabelOrigin(origin)) for column, classes in layout.labels.items()}
    return replace(layout, labels=labels)


def _varies(classes: dict[str, str]) -> bool:
    return len(set(classes.values()) - {""}) > 1


def _masks(source: Source, images: list[str], spec: DataSpec, guess: bool) -> Masks:
    if not spec.masks:
        return find_masks(source, images) if guess and "masks" not in spec.no_guess else Masks()
    chosen = sorted({id_ for pattern in spec.masks for id_ in naming.matching(images, pattern)})
    if images and len(chosen) in (0, len(images)):
        text = (
            f"The pattern {listing(spec.masks)} fits {'every' if chosen else 'no'} image. Paths look like {images[0]}."
        )
        raise UserError(text, Remedy("Change it", {"masks": None}))
    return given_masks(chosen, images)


def _with_masks(layout: Layout, masks: Masks, left_out: Collection[str]) -> Layout:
    attached: dict[str, list[str]] = defaultdict(list)
    strays: list[str] = []
    for mask, photo in sorted(masks.photo_of.items()):
        if mask not in left_out and photo not in left_out:
            (attached[photo] if photo else strays).append(mask)
    if not attached and not strays:
        return layout
    undo = Remedy("Read them as images", {"no_guess": "masks"})
    text = f"Taken for masks: {listing(dict.fromkeys(masks.descriptions), 4)}."
    notices = [info("masks", text, Remedy("Name the masks", {"masks": None}), undo)]
    if strays:
        text = f"Masks whose image was not found, also set aside ({len(strays):,}): {listing(strays, 3)}."
        notices.append(info("stray-masks", text))
    notices += [
        warning("masks-or-class", f"Perhaps {kind} are a class, and not masks.", undo) for kind in masks.doubtful
    ]
    return replace(layout, masks={photo: tuple(files) for photo, files in attached.items()}).with_notices(*notices)


def _given_table(discovery: Discovery, spec: DataSpec) -> list[Table]:
    try:
        return [discovery.given()]
    except HoldsBoxes:
        if spec.regions:
            return []
        raise


def _with_tables(layout: Layout, tables: Sequence[Table], spec: DataSpec) -> Layout:
    """A table's columns add to the folders' labellings, or replace one of the same name."""
    if not tables:
        return layout
    folders = layout.labels.get("label", {})
    if any(names_patients(table, folders) for table in tables):
        others = {column: classes for column, classes in layout.labels.items() if column != "label"}
        layout, folders = replace(layout, labels=others), {}
    tables = [_continuing(table, folders) for table in tables]
    rest = _left_to_folders(tables, folders)
    added, notices = merged(tables, [id_ for id_ in layout.ids if id_ not in rest], spec)
    if rest:
        origin = LabelOrigin(f"{FOLDER_NAMES} and {added['label'].origin.text}")
        added["label"] = Labelling(rest | added["label"], origin)
    elif "label" in added and _varies(folders):
        if any(table.kind == ONE_HOT for table in tables):  # the file itself has no column of that name
            added = {"class": added.pop("label")} | added
        elif added["label"].origin.from_tool and added["label"] != folders:
            added.setdefault("folder", Labelling(folders, LabelOrigin(FOLDER_NAMES)))
    if "split" not in layout.labels | added and "splits" not in spec.no_guess and (splits := splits_by_file(tables)):
        added["split"] = splits
    if not spec.table:
        remedies = Remedy("Read another label file", {"table": None}), Remedy("Read none", {"no_guess": "tables"})
        notices.append(info("found-tables", "The labels were found beside the images.", *remedies))
    name = layout.name
    if name in (CLASS_FOLDERS, FLAT_FOLDER) and not _varies(folders):
        name = f"images with a {tables[0].kind}"
    return replace(layout, name=name, labels=layout.labels | added).with_notices(*notices)


def _continuing(table: Table, folders: dict[str, str]) -> Table:
    """The table with `label` for the column that gives the folders' classes to images outside those folders."""
    if "label" in table.columns or any(id_ in folders for id_ in table.keys):
        return table
    if not (headings := column_of_classes(table, set(folders.values()))):
        return table
    others = {
        heading: cells
        for heading, cells in table.columns.items()
        if heading != headings[0] and (table.key_column or not "".join(cells).isdigit())  # such as a box's corners
    }
    return replace(table, columns={"label": table.columns[headings[0]], **others})


def _left_to_folders(tables: Sequence[Table], folders: dict[str, str]) -> dict[str, str]:
    """The classes that folders keep beside tables that spell the same classes for other images."""
    classes = set(folders.values())
    givers = [table for table in tables if "label" in table.columns]
    if not any("label" in column_of_classes(table, classes) for table in givers):
        return {}
    scopes = tuple(table.scope for table in givers if any(id_ in folders for id_ in table.keys))
    return {id_: name for id_, name in folders.items() if not id_.startswith(scopes)}


def _with_names(layout: Layout, spec: DataSpec, guess: bool) -> Layout:
    """Add the labellings of the spec's rules, and where nothing else gives a task, the classes that the names spell."""
    has_task = any(_is_task(column, classes) for column, classes in layout.labels.items())
    by_rule = naming.labellings_by_rules(layout.ids, spec.from_name, layout.labels)
    layout = replace(layout, labels=layout.labels | by_rule)
    may_guess = guess and not (has_task or "label" in by_rule or spec.regions or "names" in spec.no_guess)
    if not (may_guess and (guessed := naming.guessed_classes(layout.ids))):
        return layout
    example, name = next(iter(guessed.items()))
    remedies = Remedy("Give a rule for them", {"from_name": None}), Remedy("Ignore them", {"no_guess": "names"})
    notice = info("classes-in-names", f"The file names spell the classes: {example} is '{name}'.", *remedies)
    given = layout.labels.get("label")
    column = "label_from_names" if isinstance(given, Labelling) and given.origin.text != FOLDER_NAMES else "label"
    return replace(layout, name="classes in file names", labels=layout.labels | {column: guessed}).with_notices(notice)


def _is_task(column: str, classes: dict[str, str]) -> bool:
    """Whether a labelling divides the images, and is more than bookkeeping or a caption for each."""
    names = set(classes.values()) - {""}
    if column == "label":
        return len(names) > 1 and not are_parts(names)
    if not 1 < len(names) < len(classes) or are_parts(names):
        return False
    return words(column) == ["id"] or not is_bookkeeping(column, min(names))


def _other_files(ids: Sequence[str]) -> Iterator[Notice]:
    """Count the files that were not read by type, and warn of archives, which may hold more of the data."""
    if archives := [id_ for id_ in ids if id_.lower().endswith(_ARCHIVES)]:
        text = f"Archives among the files were not opened: {listing(archives)}. Unpack them, or open one alone."
        yield warning("unopened-archives", text)
    if kinds := Counter(PurePosixPath(id_).suffix.lower() or "without an extension" for id_ in ids):
        counts = listing(f"{count:,} {kind}" for kind, count in kinds.most_common())
        yield info("other-files", f"Other files, which are not images: {counts}.")


class _Record(msgspec.Struct):
    format: str = ""
    files: dict[str, str] | None = None


def _report_files(source: Source) -> set[str]:
    """The reports that this program wrote among the data: each run record, with its page, figures and tables."""
    found: set[str] = set()
    for id_ in [id_ for id_ in source.stamps if id_.endswith(_RECORD) and id_.rpartition("/")[2] == _RECORD]:
        folder = id_.removesuffix(_RECORD)
        with suppress(*DAMAGE):
            record = msgspec.json.decode(source.read(id_), type=_Record)
            if record.format == "fewshot-record":
                listed = [folder + name for name in record.files or ("report.html",)]
                found |= {id_, *listed, *_figures_and_tables(source, folder)}
    return found & source.stamps.keys()


def _figures_and_tables(source: Source, folder: str) -> set[str]:
    """A report's figures, known by their PDF, and its tables, known by their .tex. A class may be called `figures`."""
    marks = re.compile(re.escape(folder) + r"(figures/[^/]+\.pdf|tables/[^/]+\.tex)")
    stems = {id_.rpartition(".")[0] for id_ in source.stamps if marks.fullmatch(id_)}
    return {f"{stem}.{suffix}" for stem in stems for suffix in ("png", "svg", "pdf", "csv", "md", "tex")}
