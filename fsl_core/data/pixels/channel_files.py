"""Make one image, a field, of the grey files that each hold one of its channels."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from fsl_core.base.errors import UserError, counted, listing
from fsl_core.base.notices import Remedy, info, warning
from fsl_core.data.items import BadImage
from fsl_core.data.pixels.images import bundled, channel_of, is_image
from fsl_core.data.sources.source import Source, id_for
from fsl_core.data.split_names import split_in
from fsl_core.specs.data import DataSpec

Fields = dict[str, dict[str, str]]
"""A field's path without an extension -> a channel's name in lower case -> its file."""

_NAMED = (
    "red|green|blue|yellow|cyan|magenta|farred|nir|rededge|dapi|hoechst|dna|nuclei|cfp|gfp|egfp|fitc|yfp|rfp|tritc"
    "|txred|texasred|mcherry|cy2|cy3|cy5|cy7|er|rna|agp|mito|actin|tubulin|phalloidin|brightfield|bf|phase|dic|trans"
)
_NAMES = [*_NAMED.split("|"), *"rgb", "vv", "vh", "hh", "hv"]
_DYES = "dapi|hoechst|cfp|gfp|egfp|fitc|yfp|rfp|tritc|txred|texasred|mcherry|cy2|cy3|cy5|cy7|brightfield"
_DYE_FOLDER = re.compile(rf"(?<![^/])({_DYES})/$", re.IGNORECASE)
_START, _END = r"(?:^|[ _.-]+)", r"(?=$|[ _.-])"
_SURE = (
    re.compile(rf"{_START}(w\d)(?:(?<=_w\d)[a-z][^_.]*)?{_END}", re.IGNORECASE),  # MetaMorph adds the dye: _w1DAPI
    re.compile(rf"{_START}((?:ch|chan|channel|band)[ _-]?\d{{1,3}})(?=$|[ _.-]|sk\d)", re.IGNORECASE),
    re.compile(rf"{_START}({_NAMED}){_END}", re.IGNORECASE),
    re.compile(rf" wv ({_NAMED}|uv) - \w+(?=\)| z| time)", re.IGNORECASE),  # IN Cell: A - 1(fld 1 wv DAPI - DAPI)
    re.compile(r"(?<=\df\d\d)(d\d)$", re.IGNORECASE),  # Cellomics and EVOS: A01f00d0
    re.compile(r"(?<=Z\d\d)(C\d\d)$"),  # Yokogawa: T0001F001L01A02Z01C02
)
_DOUBTFUL = (  # these may also count cameras, columns or wells
    re.compile(rf"(?<![ _-]r\d)(?<![ _-]r\d\d){_START}(c\d\d?){_END}", re.IGNORECASE),
    re.compile(rf"{_START}(b\d\d?|b8a)(?:_\d0m)?$", re.IGNORECASE),
    re.compile(rf"{_START}([rgb]|vv|vh|hh|hv)$", re.IGNORECASE),  # colours, and a radar's polarisations
    re.compile(rf"{_START}(405|445|488|514|532|555|561|568|594|633|640|647)(?:nm)?$", re.IGNORECASE),  # lasers
)
_GUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$", re.IGNORECASE)  # MetaXpress gives each file its own
_ACTION = re.compile(r"(?<=F\d{3}L\d\d)A\d\d")  # Yokogawa numbers each exposure
_ONLY_CHANNELS = re.compile(rf"{_DYES}|(w|ch|chan|channel|band)[ _-]?\d+|b\d\d|b8a")  # no class is called so
_COUNTER = re.compile(r"\(?\d+\)?")
_LABEL_FILES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".parquet")
_SAMPLE = 100  # names, which tell whether the others are worth looking at
_CHECKED = 6  # fields, whose files are read to see that they are grey
_LEAST_SHARE = 0.6  # of the images lie in fields of several files
_MOST_CHANNELS = 16  # more are a count of something else
_FEWEST_DOUBTFUL = 3  # fields


def with_fields(source: Source, spec: DataSpec, excluded: Callable[[list[str]], set[str]] = lambda _: set()) -> Source:
    """The source with each field in place of its files. The channels are the spec's, or else a guess."""
    asked = _parse_channels(spec.channels)
    patterns = (
        [_best_pattern(source, asked)] if asked else [] if "channels" in spec.no_guess else _likely_patterns(source)
    )
    for pattern in patterns:
        images = list(filter(is_image, source.stamps))
        images = sorted(set(images) - excluded(images))
        fields = _fields(images, pattern)
        names = asked or _usual_channels(fields)
        if fields and (asked or _are_channels(source, fields, names, len(images), pattern in _DOUBTFUL)):
            is_doubtful = not asked and _may_be_classes(source, fields, names)
            if is_doubtful and _leads_counter(fields):
                return _left_apart(source, names)
            return _merged(source, fields, names, not asked, is_doubtful)
    if asked:
        text = f"No file is named as one of the channels {listing(asked)}, so each is an image of its own."
        notice = warning("no-channel-files", text, Remedy("Change them", {"channels": None}))
        return replace(source, notices=(*source.notices, notice))
    return source


def _parse_channels(text: str | None) -> tuple[str, ...]:
    names = tuple(name.strip(" _-").lower() for name in text.split(",")) if text else ()
    if text and (len(names) < 2 or not all(names) or len(set(names)) < len(names)):
        remedy = Remedy("Name two or more, each once, such as w1,w2,w3", {"channels": None})
        raise UserError(f"The channels are '{text}'.", remedy)
    return names


def _best_pattern(source: Source, names: Sequence[str]) -> re.Pattern[str]:
    """The pattern that finds these channels in the most fields. Some find a name only within a longer one."""
    images = list(filter(is_image, source.stamps))

    def found(pattern: re.Pattern[str]) -> tuple[int, int]:
        counts = [len(files.keys() & set(names)) for files in _fields(images, pattern).values()]
        return counts.count(len(names)), sum(counts)

    return max(dict.fromkeys([_pattern_of(names), *_likely_patterns(source)]), key=found)


def _pattern_of(names: Sequence[str]) -> re.Pattern[str]:
    """The known pattern that finds all these names, or else one of just these."""
    known = (pattern for pattern in (*_SURE, *_DOUBTFUL) if all(pattern.fullmatch(name) for name in names))
    return next(known, None) or re.compile(rf"{_START}({'|'.join(map(re.escape, names))}){_END}", re.IGNORECASE)


def _likely_patterns(source: Source) -> list[re.Pattern[str]]:
    """The patterns that fit much of a sample of the names, so that a plain folder costs nothing for each file."""
    ids = list(source.stamps)
    step = len(ids) // _SAMPLE | 1
    stems = [_stem(id_) for id_ in (*ids[::step], *ids[1::step]) if is_image(id_)]
    fitting = {pattern: sum(bool(pattern.search(stem)) for stem in stems) for pattern in (*_SURE, *_DOUBTFUL)}
    return [pattern for pattern, count in fitting.items() if 3 * count > len(stems)]


def _stem(id_: str) -> str:
    """What the name of a file says of its field and its channel. A folder that is named for a dye adds that."""
    folder, _, name = id_.rpartition("/")
    stem = _ACTION.sub("", _GUID.sub("", name.rpartition(".")[0]))
    dye = _DYE_FOLDER.search(f"{folder}/")
    return f"{stem}_{dye[1]}" if dye and dye[1].lower() not in stem.lower() else stem


def _fields(images: Iterable[str], pattern: re.Pattern[str]) -> Fields:
    """The files in whose names the pattern finds a channel, by their folder and the rest of their name."""
    fields: Fields = defaultdict(dict)
    for id_ in images:
        stem = _stem(id_)
        if matches := list(pattern.finditer(stem)):
            start, end = matches[-1].span()
            rest = (stem[:start] + stem[end:]).strip(" _.-")
            folder, channel = id_[: id_.rfind("/") + 1], matches[-1][1].lower()
            if (dye := _DYE_FOLDER.search(folder)) and dye[1].lower() == channel:
                folder = folder[: dye.start()]
            fields[folder + rest].setdefault(channel, id_)
    return fields


def _usual_channels(fields: Fields) -> tuple[str, ...]:
    """The channels of at least half of the fields: colours and dyes as they are listed here, and others by number."""
    counts = Counter(name for files in fields.values() for name in files)
    usual = [name for name, count in sorted(counts.items()) if 2 * count >= len(fields)]
    return tuple(sorted(usual, key=lambda name: _NAMES.index(name) if name in _NAMES else _number(name)))


def _number(name: str) -> int:
    return int(re.sub(r"\D", "", name) or 0)


def _are_channels(source: Source, fields: Fields, names: Sequence[str], images: int, doubtful: bool) -> bool:
    """Whether most images lie in fields, and a sample of those holds only grey files of one shape."""
    several = [files for files in fields.values() if len(files) > 1]
    if not 1 < len(names) <= _MOST_CHANNELS or sum(map(len, several)) < _LEAST_SHARE * images:
        return False
    if doubtful and sum(set(names) <= files.keys() for files in several) < _FEWEST_DOUBTFUL:
        return False
    if doubtful and (re.fullmatch(r"c0?[2-9]|c[1-9]\d", names[0]) or 0 < len(set(names) & set("rgb")) < 3):
        return False  # the vertebrae C3 to C7, or the sides R and B
    for files in several[:: -(-len(several) // _CHECKED)]:
        shapes = set()
        for id_ in files.values():
            with suppress(OSError, BadImage):  # the scan lists it
                if (channel := channel_of(source.read(id_))) is None:
                    return False
                shapes.add(round(channel.values.shape[0] / channel.values.shape[1], 2))
        if len(shapes) > 1:
            return False
    return True


def _may_be_classes(source: Source, fields: Fields, names: Sequence[str]) -> bool:
    """Whether the names could be those of classes, which no folder and no label file gives."""
    if any(map(_ONLY_CHANNELS.fullmatch, names)) or any(id_.lower().endswith(_LABEL_FILES) for id_ in source.stamps):
        return False
    folders = {path.rpartition("/")[0] for path in fields}
    return len({tuple(part for part in folder.split("/") if not split_in(part)) for folder in folders}) == 1


def _leads_counter(fields: Fields) -> bool:
    """Whether each name is the channel and then a bare number, as mito_3.png is."""
    return all(
        _COUNTER.fullmatch(path.rpartition("/")[2]) and _stem(id_).lower().startswith(name)
        for path, files in fields.items()
        for name, id_ in files.items()
    )


def _left_apart(source: Source, names: Sequence[str]) -> Source:
    text = f"The names {listing(names)} may be classes or channels. Each file is read as an image of its own."
    as_channels = Remedy("If they are channels, join them", {"channels": ",".join(names)})
    as_classes = Remedy("Take the classes by a rule", {"from_name": None})
    return replace(source, notices=(*source.notices, warning("perhaps-channels", text, as_channels, as_classes)))


def _merged(source: Source, fields: Fields, names: tuple[str, ...], guessed: bool, is_doubtful: bool) -> Source:
    members = {id_ for files in fields.values() for id_ in files.values()}
    stamps = {id_: stamp for id_, stamp in source.stamps.items() if id_ not in members}
    by_id: Fields = {}
    # Where each field has a folder that is named for it, that folder is no class.
    in_own_folders = all(path.split("/")[-1] in ("", *path.split("/")[-2:-1]) for path in fields)
    for path, files in fields.items():
        place = (path.rpartition("/")[0] if in_own_folders else path.rstrip("/")) or source.name
        id_ = id_for(f"{place}.{min(files.values()).rpartition('.')[2]}", stamps)
        stamps[id_] = " ".join(f"{name}={source.stamps[files[name]]}" if name in files else name for name in names)
        by_id[id_] = files

    def read(id_: str) -> bytes:
        if id_ not in by_id:
            return source.read(id_)
        if missing := [name for name in names if name not in by_id[id_]]:
            raise OSError(f"it has no file for the channel {listing(missing)}")
        return bundled([source.read(by_id[id_][name]) for name in names])

    text = f"Each channel is a file of its own: {counted(len(members), 'file')} make {counted(len(by_id), 'image')}, "
    text += f"whose bands are {listing(names, _MOST_CHANNELS)}."
    if unused := sorted({name for files in fields.values() for name in files} - set(names)):
        text += f" The files of {listing(unused)} are not read."
    undo = {"no_guess": "channels"} if guessed else {"channels": False}
    if is_doubtful:
        text += " If those are classes, the images are mixtures of unrelated files."
    tell = warning if is_doubtful else info
    notice = tell("channel-files", text, Remedy("Read each file as an image", undo))  # type: ignore[arg-type]
    field_of = {file: id_ for id_, files in by_id.items() for file in files.values()}
    return replace(
        source, stamps=stamps, read=read, notices=(*source.notices, notice), channels=names, field_of=field_of
    )
