"""A classifier as an ONNX graph, recorded from the code that `predict` runs, so that there is no second version.

Only the front of the graph is built by hand. It takes an image of any size to what each encoder sees, as Pillow would.
"""

import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn
from torch.fx.experimental.const_fold import split_const_subgraphs
from torch.fx.experimental.proxy_tensor import make_fx

from fsl_core.classifier.model import Model
from fsl_core.classifier.predictions import DEFECT_SCORE
from fsl_core.data.pixels.scientific import Raster
from fsl_core.data.reading import PixelReading
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.networks.backbones import Activations
from fsl_core.geometry.products import without_shortcuts
from fsl_core.methods.live import encoder_passes, live_pool

OPSET = 18  # the first whose Resize can antialias
PROBABILITIES = "probabilities"
IMAGE = "image"
_PILLOWS_BICUBIC = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}


def traced(model: Model, example: Embeddings) -> onnx.ModelProto:
    """The graph from `image`, uint8 [height, width, 3], to the outputs. `example` is any one image."""
    sizes = [encoding.encoder.preprocessing.size for encoding in example.encodings]
    pixels = tuple(torch.full((1, size, size, 3), 128.0) for size in sizes)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with torch.no_grad(), without_shortcuts(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about torch's own internals
        program = torch.onnx.export(
            _Classifier(model, example, pixels).eval(),
            pixels,
            input_names=[f"pixels_{number}" for number in range(len(pixels))],
            output_names=[PROBABILITIES, DEFECT_SCORE] if model.info.defects else [PROBABILITIES],
            opset_version=OPSET,
            verbose=False,
        )
    assert program
    for node in program.model.graph:
        node.metadata_props.clear()  # they hold the paths of this machine's source files
    file = program.model_proto
    prepend_reading(file.graph, model.info.reading, sizes)
    return file


class _Classifier(nn.Module):
    def __init__(self, model: Model, example: Embeddings, pixels: Sequence[Tensor]) -> None:
        super().__init__()
        self._example = example
        built = [encoding.encoder.network(encoding.compute) for encoding in example.encodings if encoding.encoder.build]
        self.networks = nn.ModuleList(built)
        self.head = _recorded_head(model, example, encoder_passes(example, pixels))

    def forward(self, *pixels: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.head(*_flat(encoder_passes(self._example, pixels))))


def _flat(passes: Sequence[Activations]) -> list[Tensor]:
    return [tensor for found in passes for tensor in (found.vectors, found.maps, *found.stages)]


def _recorded_head(model: Model, example: Embeddings, passes: Sequence[Activations]) -> nn.Module:
    """Record all that follows the networks by running it: it branches on fitted values, which torch.export cannot."""

    def head(*tensors: Tensor) -> tuple[Tensor, ...]:
        rest = iter(tensors)
        again = [Activations(next(rest), next(rest), tuple(next(rest) for _ in found.stages)) for found in passes]
        return _outputs(model, example, again)

    inputs = [tensor.clone() for tensor in _flat(passes)]  # a transformer's map is also its last stage
    head(*inputs)  # whatever is computed once and kept must not be part of the record
    record = make_fx(head, _REWRITES, _error_on_data_dependent_ops=False)(*inputs)
    record.graph.eliminate_dead_code()
    folded = split_const_subgraphs(record)
    folded.run_folding()
    return torch.fx.GraphModule(folded, folded.graph)


def _outputs(model: Model, example: Embeddings, passes: Sequence[Activations]) -> tuple[Tensor, ...]:
    outputs = model.predictor(example.device).outputs(live_pool(example, 0, passes))
    probabilities = outputs.logits[0].softmax(0).float()
    return (probabilities, model.defect_scores(outputs)[0].float()) if model.info.defects else (probabilities,)


def _solved(factor: Tensor, right: Tensor, *, upper: bool, **_: object) -> Tensor:
    """The factor is fitted, so its inverse is a constant."""
    return torch.linalg.inv_ex(factor).inverse @ right


def _distances(first: Tensor, second: Tensor, *_: object) -> Tensor:
    return (first[..., None, :] - second[..., None, :, :]).square().sum(-1).sqrt()


def _with_sign(size: Tensor, sign: Tensor) -> Tensor:
    return size.abs().where(sign >= 0, -size.abs())


_aten = torch.ops.aten
_REWRITES: dict[Any, Callable[..., object]] = {
    _aten.linalg_solve_triangular.default: _solved,
    _aten._cdist_forward.default: _distances,
    _aten.sort.stable: lambda values, *, stable, **options: values.sort(**options),
    _aten.copysign.Tensor: _with_sign,
}
"""Replacements for the operations that ONNX lacks."""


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
