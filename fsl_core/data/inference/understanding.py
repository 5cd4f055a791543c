"""Decide which of a source's files are the images and what their labels are, and give an account of it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from fsl_core.base.errors import UserError, listing
from fsl_core.data.annotations.masks import Masks, find_masks, given_masks
from fsl_core.data.dataset import Labelling, LabelOrigin
from fsl_core.data.headings import are_parts, is_bookkeeping
from fsl_core.data.inference import naming
from fsl_core.data.inference.discovery import Discovery, is_own_table
from fsl_core.data.inference.layouts import published
from fsl_core.data.inference.layouts.folders import class_folders
from fsl_core.data.inference.layouts.layout import Layout
from fsl_core.data.pixels.images import is_image
from fsl_core.data.sources.own_files import Without, report_files
from fsl_core.data.sources.source import Source
from fsl_core.data.tables import label_files
from fsl_core.data.tables import sheets as cells
from fsl_core.data.tables.joining import Joined, join_given
from fsl_core.data.tables.label_files import one_hot
from fsl_core.data.tables.merging import merged, splits_by_file
from fsl_core.data.tables.table import HoldsBoxes
from fsl_core.specs.data import GUESSES, DataSpec, Labels

__all__ = ["LABEL_SUFFIXES", "is_own_table", "understand"]

LABEL_SUFFIXES = label_files.SUFFIXES
"""A file of these kinds, given as the data, labels the images in and below its folder."""
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar")


def understand(source: Source, spec: DataSpec) -> Layout:
    """No image is read, but for a few that are named like masks."""
    if unknown := set(spec.no_guess) - GUESSES.keys():
        raise UserError(f"--no-guess does not know '{min(unknown)}'. Choose among: {', '.join(GUESSES)}.")
    content = cells.read_table_file(Path(spec.table)) if spec.table else b""
    reports = report_files(source)
    visible = Without(source, reports) if reports else source
    images = sorted(filter(is_image, visible.stamps))
    benchmark = None if "benchmarks" in spec.no_guess else published(visible)
    everything = sorted({*visible.stamps, *(benchmark.ids if benchmark else ())}) if spec.exclude else []
    left_out, account, warnings = naming.excluded(everything, spec.exclude)
    others = sorted(visible.stamps.keys() - images - left_out) if len(images) < len(visible.stamps) else []

    masks = _masks(visible, benchmark.ids if benchmark else images, spec, guess=benchmark is None)
    photos = [id_ for id_ in (benchmark.ids if benchmark else images) if id_ not in masks.image_of]
    ids = [id_ for id_ in photos if id_ not in left_out]
    if photos and not ids:
        raise UserError(f"--exclude {listing(spec.exclude)} leaves no image. Narrow the pattern.")
    if benchmark:
        told = f"Recognised as {benchmark.name}. To read it as plain folders, pass --no-guess benchmarks."
        layout = replace(benchmark, ids=ids, labels=_from(benchmark.labels, f"the layout of {benchmark.name}"))
        layout = replace(layout, account=(told,))
    else:
        layout = class_folders(source, ids, "splits" not in spec.no_guess, bool(masks.image_of))
        layout = replace(layout, labels=_from(layout.labels, "folder names"))
    if layout.source is visible:
        layout = replace(layout, source=source)
    if not ids:
        return layout

    files: list[Joined] = []
    if spec.table:
        files = _given_table(content, photos, spec)
    elif "tables" not in spec.no_guess:
        discovery = Discovery(visible, others, photos, spec)
        folders = layout.labels.get("label", {})
        discovery.search(benchmark is not None or (_varies(folders) and not are_parts(set(folders.values()))))
        files, warnings = discovery.read, warnings + discovery.warnings
    layout = _with_masks(layout, masks, left_out)
    layout = _with_files(layout, files, spec)
    layout = _with_names(layout, spec, guess=not files and not benchmark)
    if reports:
        account.append("A report of this program lies among the files, and was passed over.")
    if not benchmark:
        read = {file.name for file in files}
        if spec.table and Path(spec.table).is_relative_to(source.place):
            read = {Path(spec.table).relative_to(source.place).as_posix()}
        account += _other_files([id_ for id_ in others if id_ not in read], warnings)
    return _told(layout, account, warnings)


def _told(layout: Layout, account: Sequence[str], warnings: Sequence[str] = ()) -> Layout:
    return replace(layout, account=(*layout.account, *account), warnings=(*layout.warnings, *warnings))


def _from(labels: Labels, origin: str) -> Labels:
    return {column: Labelling(classes, LabelOrigin(origin)) for column, classes in labels.items()}


def _varies(classes: dict[str, str]) -> bool:
    return len(set(classes.values()) - {""}) > 1


def _masks(source: Source, images: list[str], spec: DataSpec, guess: bool) -> Masks:
    if not spec.masks:
        return find_masks(source, images) if guess and "masks" not in spec.no_guess else Masks({})
    chosen = sorted({id_ for pattern in spec.masks for id_ in naming.matching(images, pattern)})
    if images and len(chosen) in (0, len(images)):
        how_many = "every" if chosen else "no"
        raise UserError(f"--masks {listing(spec.masks)} fits {how_many} image. Paths look like {images[0]}.")
    return given_masks(chosen, images)


def _with_masks(layout: Layout, masks: Masks, left_out: Collection[str]) -> Layout:
    attached: dict[str, list[str]] = defaultdict(list)
    strays: list[str] = []
    for mask, image in sorted(masks.image_of.items()):
        if mask not in left_out and image not in left_out:
            (attached[image] if image else strays).append(mask)
    if not attached and not strays:
        return layout
    account = [f"Taken for masks: {listing(masks.reasons, 4)}. To change this, pass --masks GLOB or --no-guess masks."]
    if strays:
        account.append(f"Masks whose image was not found, also set aside ({len(strays):,}): {listing(strays, 3)}.")
    warnings = [f"If {reason} are a class, and not masks, pass --no-guess masks." for reason in masks.doubts]
    return _told(replace(layout, masks={image: tuple(own) for image, own in attached.items()}), account, warnings)


def _given_table(content: bytes, ids: list[str], spec: DataSpec) -> list[Joined]:
    try:
        return [join_given(spec, content, ids)]
    except HoldsBoxes:
        if spec.regions:
            return []
        raise


def _with_files(layout: Layout, files: Sequence[Joined], spec: DataSpec) -> Layout:
    """A file's columns add to the folders' labellings, or replace one of the same name."""
    if not files:
        return layout
    found = merged(files, layout.ids, spec)
    labels, added, account = dict(layout.labels), dict(found.labels), list(found.account)
    folders = labels.get("label", {})
    if "label" in added and _varies(folders):
        if any(file.table.kind == one_hot.KIND for file in files):  # the file itself has no column of that name
            added = {"class": added.pop("label")} | added
        elif added["label"].origin.from_tool and added["label"] != folders:
            added.setdefault("folder", Labelling(folders, LabelOrigin("folder names")))
    if "split" not in labels | added and "splits" not in spec.no_guess and (splits := splits_by_file(files)):
        added["split"] = splits
    if not spec.table:
        account.append("To read another label file, pass --table; to read none, --no-guess tables.")
    name = layout.name
    if name in ("class folders", "a flat folder") and not _varies(folders):
        name = f"images with a {files[0].table.kind}"
    return _told(replace(layout, name=name, labels=labels | added), account, found.warnings)


def _with_names(layout: Layout, spec: DataSpec, guess: bool) -> Layout:
    labels, account = dict(layout.labels), []
    for rule in spec.from_name:
        column, classes = naming.classes_by_rule(layout.ids, rule)
        labels[next((own for own in labels if own.casefold() == column.casefold()), column)] = classes
    has_task = any(_varies(classes) for column, classes in layout.labels.items() if not is_bookkeeping(column))
    spelt_out = labels.get("label") is not layout.labels.get("label")
    may_guess = guess and not has_task and not spelt_out and not spec.regions and "names" not in spec.no_guess
    if may_guess and (guessed := naming.guessed_classes(layout.ids)):
        labels["label"] = guessed
        example, name = next(iter(guessed.items()))
        account.append(
            f"The file names spell the classes: {example} is '{name}'. To change this, pass --from-name label=REGEX "
            "or --no-guess names."
        )
        layout = replace(layout, name="classes in file names")
    return _told(replace(layout, labels=labels), account)


def _other_files(ids: Sequence[str], warnings: list[str]) -> list[str]:
    """Count them by type, and warn of archives, which may hold more of the data."""
    if archives := [id_ for id_ in ids if id_.lower().endswith(_ARCHIVES)]:
        warnings.append(
            f"Archives among the files were not opened: {listing(archives)}. Unpack them, or open one alone."
        )
    names = (id_.rpartition("/")[2] for id_ in ids)
    kinds = Counter("." + name.rpartition(".")[2].lower() if "." in name else "without an extension" for name in names)
    counted = listing(f"{count:,} {kind}" for kind, count in kinds.most_common())
    return [f"Other files, which are not images: {counted}."] if kinds else []
