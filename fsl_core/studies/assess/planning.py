"""Fill in what a request leaves out, and decide what is read from each encoder."""

import threading
from collections.abc import Collection

from cachetools import TTLCache, cached
from msgspec.structs import replace

from fsl_core.base.errors import TooLittleData, UserError, listing
from fsl_core.base.notices import Remedy
from fsl_core.base.settings import Settings
from fsl_core.data.cells import clean, sounds_good, without_point
from fsl_core.data.dataset import Dataset
from fsl_core.data.label_sources import without_guesses
from fsl_core.encoders.embeddings.features import Features
from fsl_core.encoders.hub import TEXT_ENCODER
from fsl_core.encoders.names import PIXELS, load_encoder, with_readout
from fsl_core.encoders.readout import TURNED, Readout
from fsl_core.methods.class_names import name_as_words
from fsl_core.specs.request import BEST, EFFORTS, STANDARD, AssessmentSpec
from fsl_core.studies.assess.sites import site_named
from fsl_core.validation.leaks.given import given_groups
from fsl_core.validation.sample import check_classes
from fsl_core.validation.split import offering_test_split, without_test

DEFAULT_ENCODERS = ("resnet18", "dinov2-small")
"""The quickest first, since it gives the first answer."""
MOST_ENCODERS = 4  # each adds its own candidates to every fit
MOST_CHARACTERS = 300  # of a description: the text side reads 64 tokens
_ALL_GOOD = "label"  # the labelling that unlabelled good images get


def filled_assessment(dataset: Dataset, spec: AssessmentSpec, settings: Settings) -> AssessmentSpec:
    """The spec with nothing left out, once it is known to suit the data."""
    for name, share in (("target", spec.target), ("miss rate", spec.miss_rate)):
        if share is not None and not 0 < share < 1:
            raise UserError(f"A {name} of {share:g} is not a share between 0 and 1. Write 95% as 0.95, and 5% as 0.05.")
    dataset = with_good_labels(dataset, spec)
    if not dataset.labels and dataset.has_images:
        raise TooLittleData(
            f"{dataset.name} has no labels. Put the images in class folders.",
            Remedy("Or give a table of labels", {"table": None}),
            Remedy("Or name the classes, for guesses from their names alone", {"classes": None}),
            Remedy("If all are good parts, name their class", {"good": "ok"}),
        )
    label = dataset.column(spec.label)
    dataset = without_guesses(dataset, label)[0]
    check_classes(dataset, label)
    with offering_test_split(dataset, label):
        good = _checked_good(without_test(dataset, label)[0], label, spec)
    encoders, notes = usable_encoders(dataset, spec.encoders, settings)
    group = given_groups(dataset, label, spec.group).name
    spec = replace(spec, site=site_named(dataset, label, spec.site))
    spec = replace(spec, label=label, group=group, good=good, encoders=encoders, notes=(*spec.notes, *notes))
    return _with_effort(dataset, spec, settings)


def _with_effort(dataset: Dataset, spec: AssessmentSpec, settings: Settings) -> AssessmentSpec:
    """The spec with its effort, an encoder that reads words if that is `best`, and the data's names of classes."""
    label = dataset.column(spec.label)
    descriptions = checked_descriptions(dataset.counts(label), spec.descriptions)
    spec = replace(spec, effort=spec.effort or (BEST if descriptions else STANDARD), descriptions=descriptions)
    if spec.effort not in EFFORTS:
        raise UserError(f"There is no effort '{spec.effort}'. Choose {' or '.join(EFFORTS)}.")
    if spec.effort == STANDARD and not descriptions:
        return spec
    if not dataset.has_images:
        raise UserError(
            f"{dataset.name} holds vectors, and the best effort and descriptions need the images themselves."
        )
    if len(dataset.counts(label)) == 1:  # a name cannot help where there is nothing to tell apart
        return spec
    if spec.effort == STANDARD:
        raise UserError("The standard effort reads no descriptions.", Remedy("Use the best effort", {"effort": BEST}))
    if any(load_encoder(name, settings).text_side for name in spec.encoders):
        return spec
    try:
        load_encoder(TEXT_ENCODER, settings)
    except UserError as error:
        remedy = Remedy("Or use the standard effort", {"effort": STANDARD})
        raise type(error)(f"The best effort needs {TEXT_ENCODER}. {error.notice.text}", remedy) from error
    return replace(spec, encoders=(*spec.encoders, TEXT_ENCODER))


def checked_descriptions(classes: Collection[str], typed: dict[str, str]) -> dict[str, str]:
    """Those that are not blank, under the names that `classes` have."""
    given = {name: " ".join(words.split()) for name, words in typed.items() if words.strip()}
    if long := [f"'{name}'" for name, words in given.items() if len(words) > MOST_CHARACTERS]:
        raise UserError(f"A description has at most {MOST_CHARACTERS} characters. Shorten that of {listing(long)}.")
    typed_as = {_described_class(classes, name): name for name in given}
    if twice := [f"'{name}'" for name in given if name not in typed_as.values()]:
        raise UserError(f"The class of {listing(twice)} is described under two names. Keep one.")
    return {name: given[typed_as[name]] for name in sorted(typed_as)}


def _described_class(classes: Collection[str], typed: str) -> str:
    """The one class that is meant: in any letter case, without the zeros that a spreadsheet drops, or in words."""
    for form in (str, str.casefold, _unpadded, name_as_words):
        wanted = form(clean(typed))
        if wanted and len(alike := [name for name in classes if form(name) == wanted]) == 1:
            return alike[0]
    raise UserError(
        f"There is no class '{typed}' to describe. Remove its line, or choose from: {listing(classes, 20)}."
    )


def _unpadded(name: str) -> str:
    """7 for 007 or 7.0, and the empty text for a name that is no whole number."""
    whole = without_point(name)
    return whole.lstrip("0") or "0" if whole.isdecimal() else ""


def with_good_labels(dataset: Dataset, spec: AssessmentSpec) -> Dataset:
    """Where a good class is named and the data has no labels at all, every image is of that class."""
    if dataset.labels or not spec.good:
        return dataset
    return dataset.relabel({_ALL_GOOD: dict.fromkeys(dataset.ids.tolist(), clean(spec.goods[0]))})


def normal_classes(dataset: Dataset, spec: AssessmentSpec) -> tuple[str, ...]:
    """The good classes, or else the one whose name says so. Defects are then found by what is unlike them."""
    assert spec.label
    if spec.good or not dataset.has_images:
        return spec.goods
    named = tuple(name for name in dataset.counts(spec.label) if sounds_good(name))
    return named if len(named) == 1 else ()


def only_good_class(classes: Collection[str]) -> tuple[str, ...]:
    """The data's one class, if its name says that it holds good parts. Otherwise the empty tuple."""
    return tuple(filter(sounds_good, classes)) if len(classes) == 1 else ()


def read_outs(dataset: Dataset, spec: AssessmentSpec, settings: Settings) -> dict[str, str]:
    """For each of a filled spec's encoders that is used, its name with all that is read from it.

    A named encoder gives its layers. The last network, or the last without a text side, also gives patches if there
    is a normal class, and is shown the images flipped and turned too at the best effort.
    """
    dataset = with_good_labels(dataset, spec)
    assert spec.label
    if not dataset.has_images:
        return {name: name for name in spec.encoders}
    names = {
        name: with_readout(name, Readout(layers=load_encoder(name, settings).has_short_name), settings)
        for name in spec.encoders
    }
    encoders = {name: load_encoder(full, settings) for name, full in names.items()}
    with_patches = [name for name, encoder in encoders.items() if encoder.readout.patches]
    networks = [name for name, encoder in encoders.items() if encoder.has_stages]
    networks.sort(key=lambda name: encoders[name].text_side is None)
    if spec.effort == BEST and networks and not encoders[last := networks[-1]].readout.pose:
        turned = Readout(pose=TURNED)
        names[with_readout(last, turned, settings)] = with_readout(names[last], turned, settings)
    if normal_classes(dataset, spec) and networks and not with_patches:
        with_patches = networks[-1:]
        names[networks[-1]] = with_readout(names[networks[-1]], Readout(patches=True), settings)
    if len(dataset.counts(spec.label)) == 1 and with_patches:  # there is nothing for the others to tell apart
        return {with_patches[0]: names[with_patches[0]]}
    return names


def _checked_good(dataset: Dataset, label: str, spec: AssessmentSpec) -> str | tuple[str, ...] | None:
    """The good classes as the data spells them, once the classes are known to be enough for an assessment."""
    counts = dataset.counts(label)
    typed = spec.goods
    if isinstance(spec.good, str) and clean(spec.good).casefold() not in map(str.casefold, counts):
        typed = tuple(filter(str.strip, spec.good.split(","))) or typed
    goods = tuple(dict.fromkeys(_class_named(dataset, label, name) for name in typed)) or only_good_class(counts)
    if len(counts) < 2 and not goods:
        text = f"An assessment needs labelled images of two classes in '{label}'. Label some more."
        remedies = [Remedy(f"If they are good, name '{name}' as the good class", {"good": name}) for name in counts]
        raise TooLittleData(text, *remedies)
    if max(counts.values()) < 2:
        raise TooLittleData(
            f"Every class of '{label}' has one image, so none can be tested. Label two or more of each."
        )
    return goods if len(goods) > 1 else next(iter(goods), None)


def usable_encoders(dataset: Dataset, asked: tuple[str, ...], settings: Settings) -> tuple[tuple[str, ...], list[str]]:
    """The encoders that were asked for, or else the default ones that can be had, with a note if one cannot."""
    if len(asked) - (TEXT_ENCODER in asked) > MOST_ENCODERS:  # the best effort adds that one
        raise UserError(f"An assessment chooses among up to {MOST_ENCODERS} encoders, not {len(asked)}. Name fewer.")
    if asked or not dataset.has_images:
        return tuple(dict.fromkeys(Features.of(dataset, name, settings).name for name in asked or [None])), []
    failures = {name: why for name in DEFAULT_ENCODERS if (why := _why_unavailable(name, settings))}
    usable = tuple(name for name in DEFAULT_ENCODERS if name not in failures) or (PIXELS,)
    if not failures:
        return usable, []
    note = f"Without {' and '.join(failures)}, this uses {listing(usable)} alone, which is likely to do worse."
    return usable, [f"{note} {next(iter(failures.values()))}"]


@cached(TTLCache(8, ttl=60), lock=threading.Lock())
def _why_unavailable(name: str, settings: Settings) -> str | None:
    """Why the encoder cannot be loaded. It is remembered: a page asks on every run, and a dead network is slow."""
    try:
        load_encoder(name, settings)
    except UserError as error:
        return error.notice.text
    return None


def _class_named(dataset: Dataset, label: str, typed: str) -> str:
    """The class that the user typed, in any letter case."""
    classes, name = dataset.counts(label), dataset.spelt(label, clean(typed))
    alike = [other for other in classes if other.casefold() == name.casefold()]
    if name not in classes and len(alike) != 1:
        raise UserError(f"'{label}' has no class '{typed}' to be the good one. Choose from: {listing(classes, 20)}.")
    return name if name in classes else alike[0]
