"""Find a copy of the data that lies inside it, as unpacking an archive twice leaves one."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from fsl_core.base.errors import counted
from fsl_core.base.notices import Remedy, warning
from fsl_core.data.pixels.images import is_image
from fsl_core.data.sources.source import Source

_COPY = re.compile(r"( \(\d+\)|[ _-]+copy)$")
_LEAST_SHARE = 0.9  # of the folders beside it that a copy under another name has too


def without_doubles(source: Source, digests: Callable[[Sequence[str]], Mapping[str, str]]) -> Source:
    """The source without each folder whose images are all, byte for byte, those of the folder around or beside it."""
    folders = {folder and f"{folder}/" for folder in {id_.rpartition("/")[0] for id_ in source.stamps}}
    for copy, original in _suspects(folders, source.name):
        inside = [id_ for id_ in source.stamps if id_.startswith(copy)]
        twins = {id_: twin for id_ in inside if (twin := original + id_.removeprefix(copy)) in source.stamps}
        images = list(filter(is_image, inside))
        if not images or not all(id_ in twins for id_ in images):
            continue
        found = digests([*images, *(twins[id_] for id_ in images)])
        if all(id_ in found and found[id_] == found.get(twins[id_]) for id_ in images):
            text = (
                f"{copy} is a copy of {original or 'the data'}, and was passed over: {counted(len(images), 'image')}."
            )
            notice = warning("doubled-folder", text, Remedy("Read it all the same", {"no_guess": "folders"}))
            # A label file that differs from its twin, or has none, stays.
            dropped = {id_ for id_, twin in twins.items() if is_image(id_) or _are_equal(source, id_, twin)}
            stamps = {id_: stamp for id_, stamp in source.stamps.items() if id_ not in dropped}
            source = replace(source, stamps=stamps, notices=(*source.notices, notice))
    return source


def _are_equal(source: Source, id_: str, other: str) -> bool:
    """Whether two files have the same content. One that cannot be read equals none."""
    try:
        return source.read(id_) == source.read(other)
    except OSError:
        return False


def _suspects(folders: set[str], name: str) -> Iterator[tuple[str, str]]:
    """Each folder that may be a copy by its sub-folders' names, with what it would be a copy of; the deepest first."""
    below = defaultdict(set)
    for folder in folders:
        for end in (0, *(slash.end() for slash in re.finditer("/", folder))):
            below[folder[:end]].add(folder[end:])
    spellings = {folder.casefold(): folder for folder in sorted(below, reverse=True)}
    for folder in sorted(filter(None, below), key=lambda folder: -folder.count("/")):
        above, _, last = folder[:-1].rpartition("/")
        parent = f"{above}/" if above else ""
        shared = len(below[folder] & below[parent])
        outside = len(below[parent]) - len(below[folder])
        is_namesake = last.casefold() == (above.rpartition("/")[2] or name).casefold()
        # A class folder of copies of the loose images beside it has no sub-folders.
        if shared and (is_namesake or (shared > 1 and shared >= _LEAST_SHARE * (outside - 1))):
            yield folder, parent
        if (sibling := spellings.get(f"{parent}{_COPY.sub('', last.casefold())}/".casefold(), folder)) != folder:
            yield folder, sibling
