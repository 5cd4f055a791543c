"""How a file's values become pixels. It is decided once for a data set, and a classifier keeps it."""

from typing import Literal

import msgspec

from fsl_core.base.storage import fingerprint

Range = tuple[float, float]
Alpha = Literal["transparency", "band", "either"]


class Samples(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What an image stores for each pixel, where that is more than 8-bit grey or colour."""

    dtype: str
    bands: int
    """Without the one that is marked as alpha."""
    stack: bool = False
    """Whether depths, times or frames were reduced to one plane."""
    alpha: bool = False
    """Whether the file marks a last band as transparency."""
    ordinary: bool = False
    """Whether it is 8-bit grey or colour but for that band."""
    windowed: bool = False
    """Whether the file says which values are black and white, as DICOM may."""
    extents: tuple[Range | None, ...] = ()
    """Each band's darkest and brightest part, in an image of more than 8 bits."""
    origin: tuple[str, str] | None = None
    """For DICOM, pseudonyms of the patient and the study. The loader gives plain digests, which a scan replaces."""
    full_scale: float | None = None
    """For DICOM whose values have no unit, the highest that its bits could hold."""

    @property
    def deep(self) -> bool:
        """Whether the values need an intensity range."""
        return self.dtype != "uint8"


class PixelReading(msgspec.Struct, frozen=True):
    """The default leaves an ordinary image, which is 8-bit grey or colour, as it is."""

    intensity: Range | None = None
    """The values that are black and white. Without it, each image spans the range of its type."""
    bands: tuple[int, ...] | None = None
    """The bands that are shown as red, green and blue, counted from 1. A single one is shown as grey."""
    includes_8_bits: bool = False
    """Whether ordinary images, too, are read with `intensity` and `bands`."""
    banner: int = 0
    """The rows that are cut from the bottom of each file."""
    context: float | None = None
    """For boxes, the margin on each side, as a share of the box's width or height."""
    version_1: bool = False
    """As version 1 of the model format implies: the first page, as Pillow gives it, in the range of its type."""
    alpha: Alpha = "transparency"
    """What a band that is marked as alpha is taken for. With "either", each image's own values decide."""
    gamma: float = 1.0
    """The power that a value's share of `intensity` is raised to, in images of more than 8 bits."""
    intensity_asked: bool = False
    """Whether the user gave `intensity`, which then replaces a file's own window too."""
    bands_asked: bool = False
    channels: tuple[str, ...] = ()
    """The names of the bands, where each is a file of its own."""
    full_scale: float | None = None
    """That of the DICOM files whose values `intensity` is in. Files of another are scaled to it."""

    def gain(self, full_scale: float | None) -> float:
        """The factor that puts the values of a file with this full scale on the scale of `intensity`."""
        return self.full_scale / full_scale if self.full_scale and full_scale else 1.0

    def band_count(self, samples: Samples | None) -> int:
        """How many bands an image has to choose from. An ordinary one has three."""
        if samples and samples.alpha and self.alpha == "band":
            return samples.bands + 1
        return samples.bands if samples and not samples.ordinary else 3

    def key(self, samples: Samples | None) -> str:
        """A digest of the settings that change the pixels of an image with these samples; empty if none does."""
        further: list[object] = []
        if samples and samples.alpha and self.alpha != "transparency":
            further.append(self.alpha)
        if samples and samples.deep and (self.gamma != 1 or samples.windowed or not self.intensity):
            further += [self.gamma, self.intensity_asked]
        if samples and (gain := self.gain(samples.full_scale)) != 1:
            further.append(gain)
        mapped = (further or self.includes_8_bits or (samples and not samples.ordinary)) and not self.version_1
        mapping = (self.intensity, self.bands, self.includes_8_bits, *further) if mapped else None
        parts = (mapping, self.banner, self.context)
        return "" if parts == (None, 0, None) else fingerprint(*parts)

    def applied_to(self, native: "PixelReading") -> "PixelReading":
        """This reading, a classifier's, adapted to new data that alone would get the `native` one.

        A banner belongs to the files, and the user may make a choice that the classifier's images never called for.
        Nothing that was measured on the new data is used, or an image's answer would depend on the others.
        """
        context = native.context if native.context is None or self.context is None else self.context
        if self.version_1:
            return PixelReading(context=context, version_1=True)
        adapted = msgspec.structs.replace(self, banner=native.banner, context=context)
        if native.intensity_asked and not (self.intensity or native.includes_8_bits or self.includes_8_bits):
            adapted = msgspec.structs.replace(adapted, intensity=native.intensity, intensity_asked=True)
        if native.bands_asked and not self.bands:
            adapted = msgspec.structs.replace(adapted, bands=native.bands)
        return adapted


AS_STORED = PixelReading()
VERSION_1 = PixelReading(version_1=True)
