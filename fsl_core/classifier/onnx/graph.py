"""A classifier as an ONNX graph, recorded from the code that `predict` runs, so that there is no second version."""

import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import onnx
import torch
from onnxscript import ir
from torch import Tensor, nn
from torch.fx.experimental.const_fold import split_const_subgraphs
from torch.fx.experimental.proxy_tensor import make_fx

from fsl_core.classifier.onnx.answers import Answers
from fsl_core.classifier.onnx.wrapping import OPSET, wrapped
from fsl_core.classifier.trust.shift import MOST_JUDGED
from fsl_core.encoders.networks.backbones import Activations
from fsl_core.geometry.products import without_shortcuts
from fsl_core.methods.live import encoder_passes


def traced(answers: Answers) -> onnx.ModelProto:
    """The whole graph, from an image's stored values to the answers."""
    example = answers.example
    sizes = [encoding.encoder.preprocessing.size for encoding in example.encodings]
    pixels = [torch.full((1, size, size, 3), 128.0) for size in sizes]
    batch = torch.ones(MOST_JUDGED, 1 + example.vectors.shape[1])
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with torch.no_grad(), without_shortcuts(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about torch's own internals
        program = torch.onnx.export(
            _Classifier(answers, batch, pixels).eval(),
            (batch, *pixels),
            input_names=["padded_batch", *(f"pixels_{number}" for number in range(len(pixels)))],
            output_names=[f"traced_{name}" for name in answers.of(batch, encoder_passes(example, pixels))],
            opset_version=OPSET,
            verbose=False,
        )
    assert program
    for node in program.model.graph:
        node.metadata_props.clear()  # they hold the paths of this machine's source files
        _spare_older_runtimes(node)
    return wrapped(program.model_proto, answers.model.info.reading, sizes, answers.words)


def _spare_older_runtimes(node: ir.Node) -> None:
    """Write a product in float64 as Einsum. Before 1.26, onnxruntime fuses its MatMul into a kernel that it lacks."""
    if node.op_type == "MatMul" and node.outputs[0].dtype == ir.DataType.DOUBLE:
        left, right = (len(value.shape) for value in node.inputs)  # type: ignore[arg-type, union-attr]
        first, second = "abcdefij"[-left:], "abcdefjk"[-right:] if right > 1 else "j"
        batch = max(first[:-2], second[:-2], key=len)
        node.op_type = "Einsum"
        node.attributes.add(
            ir.AttrString("equation", f"{first},{second}->{batch}{'i' * (left > 1)}{'k' * (right > 1)}")
        )


class _Classifier(nn.Module):
    def __init__(self, answers: Answers, batch: Tensor, pixels: Sequence[Tensor]) -> None:
        super().__init__()
        self._example = example = answers.example
        built = [encoding.encoder.network(encoding.compute) for encoding in example.encodings if encoding.encoder.build]
        self.networks = nn.ModuleList(built)
        self.head = _recorded_head(answers, batch, encoder_passes(example, pixels))

    def forward(self, batch: Tensor, *pixels: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.head(batch, *_flat(encoder_passes(self._example, pixels))))


def _flat(passes: Sequence[Activations]) -> list[Tensor]:
    return [tensor for found in passes for tensor in (found.vectors, found.maps, *found.stages)]


def _recorded_head(answers: Answers, batch: Tensor, passes: Sequence[Activations]) -> nn.Module:
    """Record all that follows the networks by running it: it branches on fitted values, which torch.export cannot."""

    def head(batch: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
        rest = iter(tensors)
        again = [Activations(next(rest), next(rest), tuple(next(rest) for _ in found.stages)) for found in passes]
        return tuple(answers.of(batch, again).values())

    inputs = [tensor.clone() for tensor in (batch, *_flat(passes))]  # a transformer's map is also its last stage
    head(*inputs)  # whatever is computed once and kept must not be part of the record
    record = make_fx(head, _REWRITES, _error_on_data_dependent_ops=False)(*inputs)
    record.graph.eliminate_dead_code()
    folded = split_const_subgraphs(record)
    folded.run_folding()
    return torch.fx.GraphModule(folded, folded.graph)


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
