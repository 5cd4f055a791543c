"""A classifier as an ONNX graph, recorded from the code that `predict` runs, so that there is no second version."""

import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.fx.experimental.const_fold import split_const_subgraphs
from torch.fx.experimental.proxy_tensor import make_fx

from fsl_core.classifier.model import Model
from fsl_core.classifier.predictions import DEFECT_SCORE
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.networks.backbones import Activations
from fsl_core.geometry.products import without_shortcuts
from fsl_core.methods.live import live_pool

OPSET = 18  # the first whose Resize can antialias
PROBABILITIES = "probabilities"


def traced(model: Model, example: Embeddings) -> onnx.ModelProto:
    """The graph from each encoder's pixels, 0–255 [1, size, size, 3], to the outputs. `example` is any one image."""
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
    return program.model_proto


class _Classifier(nn.Module):
    def __init__(self, model: Model, example: Embeddings, pixels: Sequence[Tensor]) -> None:
        super().__init__()
        self._encodings = example.encodings
        built = [encoding.encoder.network(encoding.compute) for encoding in self._encodings if encoding.encoder.build]
        self.networks = nn.ModuleList(built)
        self.head = _recorded_head(model, example, self._passes(pixels))

    def forward(self, *pixels: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.head(*_flat(self._passes(pixels))))

    def _passes(self, pixels: Sequence[Tensor]) -> list[Activations]:
        pairs = zip(self._encodings, pixels, strict=True)
        return [
            encoding.encoder.read(image, encoding.compute, encoding.encoder.readout.widens) for encoding, image in pairs
        ]


def _flat(passes: Sequence[Activations]) -> list[Tensor]:
    return [tensor for found in passes for tensor in (found.vectors, found.maps, *found.stages)]


def _recorded_head(model: Model, example: Embeddings, passes: Sequence[Activations]) -> nn.Module:
    """All that follows the networks. It branches on the fitted values, which torch.export cannot see, and a run can."""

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
