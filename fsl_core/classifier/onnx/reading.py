"""The front of the graph: from an image of any size to what each encoder sees, as Pillow would make it."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fsl_core.data.pixels.scientific import Raster
from fsl_core.data.reading import PixelReading

IMAGE = "image"
_PILLOWS_BICUBIC = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}


class _Steps:
    """Nodes and their constants, as they are added."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: str | np.ndarray, out: str = "", **attributes: object) -> str:
        """Add a node, and return the name of its output."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        out = out or f"reading_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [out], out, **attributes))  # type: ignore[arg-type]
        return out

    def _constant(self, values: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(values, f"reading_constant_{len(self.constants)}"))
        return self.constants[-1].name


def prepend_reading(graph: onnx.GraphProto, reading: PixelReading, sizes: Sequence[int]) -> None:
    """Replace the graph's inputs, one [1, size, size, 3] for each size, with `image`, uint8 [height, width, 3]."""
    steps = _Steps()
    image = _mapped(steps, reading) if reading.includes_8_bits else IMAGE
    planes = steps.add("Transpose", steps.add("Unsqueeze", image, np.array([0])), perm=[0, 3, 1, 2])
    planes = steps.add("Cast", planes, to=TensorProto.FLOAT)  # [1, 3, height, width]
    resized = {size: _resized(steps, planes, size) for size in set(sizes)}
    for old_input, size in zip(graph.input, sizes, strict=True):
        steps.add("Transpose", resized[size], out=old_input.name, perm=[0, 2, 3, 1])
    for position, node in enumerate(steps.nodes):
        graph.node.insert(position, node)
    graph.initializer.extend(steps.constants)
    del graph.input[:]
    graph.input.append(helper.make_tensor_value_info(IMAGE, TensorProto.UINT8, ["height", "width", 3]))


def _mapped(steps: _Steps, reading: PixelReading) -> str:
    """The chosen bands in the chosen range, through a table of what each level becomes in each colour."""
    levels = np.arange(256, dtype=np.uint8).repeat(3).reshape(256, 1, 3)
    table = np.asarray(Raster(levels).picture(reading))[:, 0].T.ravel()  # [colour × level]
    bands = np.resize(np.array(reading.bands or (1, 2, 3)) - 1, 3)
    chosen = steps.add("Cast", steps.add("Gather", IMAGE, bands, axis=2), to=TensorProto.INT64)
    return steps.add("Gather", table, steps.add("Add", chosen, 256 * np.arange(3)))


def _resized(steps: _Steps, planes: str, size: int) -> str:
    """Pillow resizes the rows and then the columns, and rounds to 8 bits after each."""
    for new in ([size], [size, size]):
        shape = steps.add("Concat", steps.add("Shape", planes, end=4 - len(new)), np.array(new), axis=0)
        planes = steps.add("Resize", planes, "", "", shape, **_PILLOWS_BICUBIC)  # type: ignore[arg-type]
        planes = steps.add("Clip", steps.add("Round", planes), np.array(0, np.float32), np.array(255, np.float32))
    return planes
