"""Give a recorded graph the file's own inputs and outputs: stored values go in, and words come out."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import onnx.inliner
from onnx import TensorProto, helper, numpy_helper
from onnxscript import OnnxFunction

from fsl_core.classifier.onnx import pixels
from fsl_core.classifier.trust.shift import MOST_JUDGED
from fsl_core.data.reading import PixelReading

OPSET = 18  # the first whose Resize can antialias
IMAGE, BATCH = "image", "batch"
_PLANES = ["height", "width", "bands"]
_OPTIONAL_INPUTS: dict[str, tuple[int, list[str]]] = {
    "values": (TensorProto.FLOAT, [f"values_{axis}" for axis in _PLANES]),
    "full_scale": (TensorProto.FLOAT, []),
    "has_alpha": (TensorProto.BOOL, []),
}
_FUNCTIONS = [function for function in vars(pixels).values() if isinstance(function, OnnxFunction)]


def wrapped(
    file: onnx.ModelProto, reading: PixelReading, sizes: Sequence[int], words: Mapping[str, Sequence[str]]
) -> onnx.ModelProto:
    """`file` takes a padded batch and pixels [1, size, size, 3] for each size, and gives outputs `traced_NAME`."""
    graph = file.graph
    batch, *resized = graph.input
    summary_length = batch.type.tensor_type.shape.dim[1].dim_value
    front = _front(reading, dict(zip((value.name for value in resized), sizes, strict=True))).graph
    nodes = [*front.node, *_with_batch_on_request(graph, batch.name)]
    nodes += [node for output in graph.output for node in _renamed(output, words)]
    del graph.node[:], graph.input[:], graph.value_info[:]
    graph.node.extend(nodes)
    graph.input.extend([*front.input, _optional(BATCH, TensorProto.FLOAT, ["images", summary_length])])
    return file


def _front(reading: PixelReading, sizes: Mapping[str, int]) -> onnx.ModelProto:
    """The graph from the image's inputs to its `picture` and to each encoder's pixels, which `sizes` names."""
    inputs = [helper.make_tensor_value_info(IMAGE, TensorProto.UINT8, _PLANES)]
    inputs += [_optional(name, *kind) for name, kind in _OPTIONAL_INPUTS.items()]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("picture", *sizes)]
    graph = helper.make_graph(_reading(reading, sizes), "front", inputs, outputs)
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(pixels.picture.opset.domain, 1)]
    functions = [function.to_function_proto() for function in _FUNCTIONS]
    front = helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=10)
    return onnx.inliner.inline_local_functions(front)


def _optional(name: str, kind: int, shape: Sequence[str | int]) -> onnx.ValueInfoProto:
    """An input that may be left out. Only `image` must be given, as in version 1 of the format."""
    return helper.make_value_info(name, helper.make_optional_type_proto(helper.make_tensor_type_proto(kind, shape)))


def _constant(name: str, value: object) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.asarray(value)))


def _call(function: OnnxFunction, inputs: Sequence[str], outputs: Sequence[str]) -> onnx.NodeProto:
    return helper.make_node(function.name, inputs, outputs, domain=function.opset.domain)


def _reading(reading: PixelReading, sizes: Mapping[str, int]) -> list[onnx.NodeProto]:
    """The nodes from the image's inputs to each encoder's pixels, which `sizes` names."""
    black, white = reading.intensity or (np.nan, np.nan)
    alpha = {"always_transparency": reading.alpha == "transparency", "never_transparency": reading.alpha == "band"}
    mapping = {
        "bands": np.array(reading.bands or (1, 2, 3), np.int64) - 1,
        "has_bands": bool(reading.bands),
        "needs_bands": max(reading.bands or (1,)) > 3,
        "black": np.float32(black),
        "white": np.float32(white),
        "gamma": np.float32(reading.gamma),
        "includes_8_bits": reading.includes_8_bits,
        "version_1": reading.version_1,
    }
    stored = ["stored_values", "stored_scale", "stored_alpha", "stored_plainly"]
    nodes = [
        *(_constant(name, value) for name, value in (alpha | mapping).items()),
        _call(pixels.stored_values, [IMAGE, *_OPTIONAL_INPUTS], stored),
        _call(pixels.without_alpha, [*stored, *alpha], ["opaque", "opacity", "is_plain"]),
        _call(pixels.picture, ["opaque", "stored_scale", "opacity", "is_plain", *mapping], ["picture"]),
    ]
    for size in set(sizes.values()):
        nodes.append(_constant(f"side_{size}", np.array([size], np.int64)))
        nodes.append(_call(pixels.resized, ["picture", f"side_{size}"], [f"resized_{size}"]))
    return nodes + [helper.make_node("Identity", [f"resized_{size}"], [name]) for name, size in sizes.items()]


def _with_batch_on_request(graph: onnx.GraphProto, padded: str) -> list[onnx.NodeProto]:
    """The graph's nodes, of which those that follow from the batch run only if one is given, and give one boolean."""
    always, following = [], {padded}
    on_request = [
        helper.make_node("OptionalGetElement", [BATCH], ["given_batch"]),
        helper.make_node("Shape", ["given_batch"], ["batch_rows"], end=1),
        _constant("most_rows", np.array([MOST_JUDGED], np.int64)),
        helper.make_node("Sub", ["most_rows", "batch_rows"], ["missing_rows"]),
        _constant("no_rows", np.array([0], np.int64)),
        helper.make_node("Concat", ["no_rows", "missing_rows"], ["batch_padding"], axis=0),
        _constant("absent", np.float32(-1)),
        helper.make_node("Pad", ["given_batch", "batch_padding", "absent", "no_rows"], [padded]),  # along axis 0
    ]
    for node in graph.node:
        if following.isdisjoint(node.input):
            always.append(node)
        else:
            on_request.append(node)
            following.update(node.output)
    result, on_request[-1].output[0] = on_request[-1].output[0], "batch_judged"
    judged, absent = _branch(on_request), _branch([_constant("batch_absent", False)])
    choice = helper.make_node("If", ["has_batch"], [result], then_branch=judged, else_branch=absent)
    return [*always, helper.make_node("OptionalHasElement", [BATCH], ["has_batch"]), choice]


def _branch(nodes: list[onnx.NodeProto]) -> onnx.GraphProto:
    """A branch of an If, whose last node gives a boolean."""
    name = nodes[-1].output[0]
    return helper.make_graph(nodes, name, [], [helper.make_tensor_value_info(name, TensorProto.BOOL, [])])


def _renamed(output: onnx.ValueInfoProto, words: Mapping[str, Sequence[str]]) -> list[onnx.NodeProto]:
    """Give a traced output its own name, and return the nodes that make it: a number becomes its word."""
    traced = output.name
    output.name = name = traced.removeprefix("traced_")
    if name not in words:
        return [helper.make_node("Identity", [traced], [name])]
    output.type.tensor_type.elem_type = TensorProto.STRING
    choices = _constant(f"{name}_words", np.array(words[name], dtype=object))
    return [choices, helper.make_node("Gather", [choices.output[0], traced], [name])]
