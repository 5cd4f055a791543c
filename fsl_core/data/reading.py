"""How a file's values become pixels. It is decided once for a data set, and a classifier keeps it."""

import msgspec

from fsl_core.base.storage import fingerprint


class PixelReading(msgspec.Struct, frozen=True):
    """The default leaves an ordinary image, which is 8-bit grey or colour, as it is."""

    intensity: tuple[float, float] | None = None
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

    def key(self, scientific: bool) -> str:
        """A digest of the settings that change a scientific or an ordinary image's pixels; empty if none does."""
        mapped = (scientific or self.includes_8_bits) and not self.version_1
        mapping = (self.intensity, self.bands, self.includes_8_bits) if mapped else None
        parts = (mapping, self.banner, self.context)
        return "" if parts == (None, 0, None) else fingerprint(*parts)

    def applied_to(self, native: "PixelReading") -> "PixelReading":
        """This reading, a classifier's, adapted to new data that alone would get the `native` one.

        A banner belongs to the files, and so does any choice that the classifier's images never called for.
        """
        context = native.context if native.context is None or self.context is None else self.context
        if self.version_1:
            return PixelReading(context=context, version_1=True)
        intensity = self.intensity or (None if native.includes_8_bits or self.includes_8_bits else native.intensity)
        return PixelReading(intensity, self.bands or native.bands, self.includes_8_bits, native.banner, context)


AS_STORED = PixelReading()
VERSION_1 = PixelReading(version_1=True)
