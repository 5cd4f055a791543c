# mypy: ignore-errors
# ruff: noqa: SIM108  # onnxscript has no conditional expressions
"""From an image's stored values to what an encoder sees, in ONNX's operators. It follows `data.pixels.images.decode`.

onnxscript compiles these functions, and never runs them as Python. Every argument is a tensor.
"""

from onnx import TensorProto
from onnxscript import BOOL, FLOAT, INT64, UINT8, script
from onnxscript import opset18 as op

from fsl_core.data.pixels.measuring import OPAQUE, SOLID
from fsl_core.data.pixels.scientific import DARKEST_LEVELS, OVERSHOOT, SENTINEL_2_BANDS

_FLOAT, _INTEGER, _BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
_LOWEST, _HIGHEST = -3e38, 3e38
_DARKEST_LEVELS = float(DARKEST_LEVELS)
_FEWER_SENTINEL, _MORE_SENTINEL = SENTINEL_2_BANDS


@script()
def _band_count(stored: FLOAT) -> INT64:
    return op.Squeeze(op.Shape(stored, start=2))


@script()
def _is_transparency(colours: FLOAT, alpha: FLOAT, full: FLOAT) -> BOOL:
    """As `measuring.is_transparency`."""
    clear = alpha == 0.0
    visible = op.ReduceSum(op.Cast(op.Not(clear), to=_INTEGER), keepdims=0)
    opaque = op.ReduceSum(op.Cast(alpha >= OPAQUE * full, to=_INTEGER), keepdims=0)
    is_solid = op.Cast(opaque, to=_FLOAT) > SOLID * op.Cast(visible, to=_FLOAT)
    behind = op.Or(clear, 2 * visible > op.Size(alpha))
    highest = op.ReduceMax(op.Where(behind, colours, _LOWEST), [0, 1])
    lowest = op.ReduceMin(op.Where(behind, colours, _HIGHEST), [0, 1])
    return op.Or(is_solid, op.ReduceMax(highest - lowest, keepdims=0) == 0.0)


@script()
def _on_white(colours: FLOAT, alpha: FLOAT) -> FLOAT:
    return op.Round(colours * alpha / 255.0 + 255.0 - alpha)


@script()
def _levels(shares: FLOAT) -> FLOAT:
    return op.Round(op.Clip(op.Where(op.IsNaN(shares), 0.0, shares), 0.0, 1.0) * 255.0)


@script()
def _shown_bands(bands: INT64, has_bands: BOOL, needs_bands: BOOL, count: INT64) -> INT64:
    """As `scientific.shown_bands`. An image that lacks a band which the model needs fails, as it does in `predict`."""
    if op.Or(needs_bands, op.And(has_bands, op.ReduceMax(bands, keepdims=0) < count)):
        shown = op.Identity(bands)
    elif op.Or(count == _FEWER_SENTINEL, count == _MORE_SENTINEL):
        shown = op.Constant(value_ints=[3, 2, 1])
    else:
        shown = op.Range(0, op.Min(count, 3), 1)
    return shown


@script()
def _range_of_type(shown: FLOAT, full: FLOAT, version_1: BOOL) -> tuple[FLOAT, FLOAT]:
    """As `scientific._range_of_type`. `full` is 1 for floats."""
    missing = op.Or(op.IsNaN(shown), op.IsInf(shown))
    low = op.ReduceMin(op.Where(missing, _HIGHEST, shown), keepdims=0)
    high = op.ReduceMax(op.Where(missing, _LOWEST, shown), keepdims=0)
    is_float = full == 1.0
    top = op.Where(is_float, full, 65535.0)
    is_unit = op.And(op.And(op.Not(version_1), is_float), op.And(low + OVERSHOOT >= 0.0, high - OVERSHOOT <= 1.0))
    is_wide = op.And(op.Not(version_1), op.Or(is_float, full > 65535.0))
    is_levels = op.And(op.And(is_wide, low >= 0.0), op.And(high > _DARKEST_LEVELS, high <= 255.0))
    is_outside = op.And(op.Not(op.Or(is_unit, is_levels)), op.Or(low < 0.0, high > top))
    return op.Where(is_outside, low, 0.0), op.Where(is_outside, high, op.Where(is_levels, 255.0, top))


@script()
def _in_colour(levels: FLOAT) -> FLOAT:
    """One band is grey, and two are red and green."""
    if _band_count(levels) == 1:
        colours = op.Tile(levels, [1, 1, 3])
    else:
        colours = op.Slice(op.Pad(levels, [0, 0, 0, 0, 0, 1]), [0], [3], [2])
    return colours


@script()
def _bicubic(planes: FLOAT, shape: INT64) -> FLOAT:
    smooth = op.Resize(planes, None, None, shape, mode="cubic", cubic_coeff_a=-0.5, antialias=1, exclude_outside=1)
    return op.Clip(op.Round(smooth), 0.0, 255.0)


@script()
def stored_values(image: UINT8, values: FLOAT, full_scale: FLOAT, has_alpha: BOOL) -> tuple[FLOAT, FLOAT, BOOL, BOOL]:
    """From the file's inputs: the values, their full scale, whether the last band is alpha, and if they are plain."""
    if op.OptionalHasElement(values):
        stored = op.OptionalGetElement(values)
        full = op.OptionalGetElement(full_scale)
        is_marked = op.OptionalGetElement(has_alpha)
        is_ordinary = op.Cast(0, to=_BOOL)
    else:
        stored = op.Cast(image, to=_FLOAT)
        full = op.Constant(value_float=255.0)
        is_marked = op.Or(_band_count(stored) == 2, _band_count(stored) == 4)
        is_ordinary = _band_count(stored) <= 4
    return stored, full, is_marked, is_ordinary


@script()
def without_alpha(
    stored: FLOAT, full: FLOAT, is_marked: BOOL, is_ordinary: BOOL, always_transparency: BOOL, never_transparency: BOOL
) -> tuple[FLOAT, FLOAT, BOOL]:
    """The values without any transparency, the opacity that is still to be applied, and whether they are plain."""
    opaque = op.Unsqueeze(op.Constant(value_float=255.0), [0, 1, 2])
    if is_marked:
        colours = op.Slice(stored, [0], [-1], [2])
        alpha = op.Gather(stored, [-1], axis=2)
        looks_transparent = op.And(op.Not(never_transparency), _is_transparency(colours, alpha, full))
        is_transparent = op.Or(always_transparency, looks_transparent)
        if op.And(is_transparent, is_ordinary):
            kept = _on_white(colours, alpha)
            opacity = op.Identity(opaque)
        elif is_transparent:
            kept = op.Identity(colours)
            opacity = _levels(alpha / full)
        else:
            kept = op.Identity(stored)
            opacity = op.Identity(opaque)
        stays_ordinary = op.And(is_ordinary, is_transparent)
    else:
        kept = op.Identity(stored)
        opacity = op.Identity(opaque)
        stays_ordinary = op.Identity(is_ordinary)
    return kept, opacity, stays_ordinary


@script()
def picture(
    stored: FLOAT,
    full: FLOAT,
    opacity: FLOAT,
    is_ordinary: BOOL,
    bands: INT64,
    has_bands: BOOL,
    needs_bands: BOOL,
    black: FLOAT,
    white: FLOAT,
    gamma: FLOAT,
    includes_8_bits: BOOL,
    version_1: BOOL,
) -> FLOAT:
    """Levels of 0 to 255 [height, width, 3]. `bands` count from 0, and `black` is NaN if the model has no range."""
    if is_ordinary:
        values = _in_colour(stored)
    else:
        values = op.Identity(stored)
    if op.And(is_ordinary, op.And(op.Not(includes_8_bits), op.Not(needs_bands))):
        levels = op.Identity(values)
    else:
        shown = op.Gather(values, _shown_bands(bands, has_bands, needs_bands, _band_count(values)), axis=2)
        is_deep = op.Not(full == 255.0)
        if op.And(op.Not(op.IsNaN(black)), op.Or(is_deep, includes_8_bits)):
            low = op.Identity(black)
            high = op.Identity(white)
        elif is_deep:
            low, high = _range_of_type(shown, full, version_1)
        else:
            low = op.Constant(value_float=0.0)
            high = op.Constant(value_float=255.0)
        shares = (shown - low) / op.Where(high == low, 1.0, high - low)
        curved = op.Pow(op.Where(shares < 0.0, 0.0, shares), op.Where(is_deep, gamma, op.Constant(value_float=1.0)))
        levels = _on_white(_in_colour(_levels(curved)), opacity)
    return levels


@script()
def resized(levels: FLOAT, size: INT64) -> FLOAT:
    """[1, size, size, 3]. Pillow resizes the rows and then the columns, and rounds to 8 bits after each."""
    planes = op.Transpose(op.Unsqueeze(levels, [0]), perm=[0, 3, 1, 2])
    rows = _bicubic(planes, op.Concat(op.Shape(planes, end=3), size, axis=0))
    square = _bicubic(rows, op.Concat(op.Shape(planes, end=2), size, size, axis=0))
    return op.Transpose(square, perm=[0, 2, 3, 1])
