"""DINOv2 for inference, from the weights in transformers' layout, without that library's seconds of import.

Oquab et al., https://arxiv.org/abs/2304.07193; with registers, Darcet et al., https://arxiv.org/abs/2309.16588.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from fsl_core.base.device import Compute
from fsl_core.base.schema import Json
from fsl_core.encoders.networks.backbones import Activations, Backbone, evenly_spaced, token_grid
from fsl_core.encoders.networks.tensor_files import with_prefix

_MOST_UNFUSED_TOKENS = 600  # 336 pixels; beyond it, the table of all pairs is too large for the processor's cache
_USUAL_ROWS = 8 * 257  # the tokens of a batch, for which the weights are laid out; any other number works too


class Dinov2Backbone(Backbone):
    """The vector is the class token, and the map is the grid of patch tokens. Both have passed the final norm."""

    def __init__(self, config: Json, weights: Mapping[str, Tensor]) -> None:
        super().__init__(_Transformer(config, {name: tensor.float() for name, tensor in weights.items()}))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        (tokens,) = self.net(images, [len(self.net.blocks) - 1])
        return tokens[:, 0], self._grid(tokens)

    def with_stages(self, images: Tensor) -> Activations:
        layers = self.net(images, evenly_spaced(len(self.net.blocks)))
        stages = tuple(map(self._grid, layers))
        return Activations(layers[-1][:, 0], stages[-1], stages)

    def _grid(self, tokens: Tensor) -> Tensor:
        return token_grid(tokens[:, 1 + self.net.registers.shape[1] :])

    def prepare(self, compute: Compute) -> None:
        for module in self.modules():
            if isinstance(module, _Linear):
                module.prepare(compute)

    @property
    def patch_size(self) -> int:
        return int(self.net.patch_weight.shape[-1])


class _Transformer(nn.Module):
    def __init__(self, config: Json, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        embeddings = with_prefix(weights, "embeddings.")
        self.patch_weight = nn.Parameter(embeddings["patch_embeddings.projection.weight"])
        self.patch_bias = nn.Parameter(embeddings["patch_embeddings.projection.bias"])
        positions = embeddings["position_embeddings"]
        self.class_token = nn.Parameter(embeddings["cls_token"] + positions[:, :1])
        self.positions = nn.Parameter(token_grid(positions[:, 1:]).contiguous())
        self.antialias = config["model_type"] == "dinov2_with_registers"
        self.registers = nn.Parameter(embeddings["register_tokens"] if self.antialias else positions[:, :0].clone())
        layers = (with_prefix(weights, f"encoder.layer.{index}.") for index in range(config["num_hidden_layers"]))
        self.blocks = nn.ModuleList(_Block(config, layer) for layer in layers)
        self.norm = _layer_norm(config, weights, "layernorm")

    def forward(self, images: Tensor, after_blocks: list[int]) -> list[Tensor]:
        """The normalised tokens [image, token, dim] after each of these blocks: class, registers, then patches."""
        patches = functional.conv2d(images, self.patch_weight, self.patch_bias, stride=self.patch_weight.shape[-1])
        positions = functional.interpolate(self.positions, patches.shape[2:], mode="bicubic", antialias=self.antialias)
        leading = torch.cat([self.class_token, self.registers], 1).expand(images.shape[0], -1, -1)
        tokens = torch.cat([leading, (patches + positions).flatten(2).mT], 1)
        outputs = {}
        for index, block in enumerate(self.blocks):
            tokens = block(tokens)
            if index in after_blocks:
                outputs[index] = self.norm(tokens)
        return [outputs[index] for index in after_blocks]


class _Block(nn.Module):
    """Attention, then a feed-forward network. LayerScale and the attention's 1/√dim are folded into the weights."""

    def __init__(self, config: Json, weights: Mapping[str, Tensor]) -> None:
        super().__init__()

        def affine(name: str, gain: Tensor) -> tuple[Tensor, Tensor]:
            return weights[f"{name}.weight"] * gain[:, None], weights[f"{name}.bias"] * gain

        self.heads, self.is_gated = config["num_attention_heads"], config["use_swiglu_ffn"]
        one = torch.ones(1)
        gains = {"query": one / math.sqrt(config["hidden_size"] / self.heads), "key": one, "value": one}
        matrices, biases = zip(*(affine(f"attention.attention.{name}", gains[name]) for name in gains), strict=True)
        expand, contract = ("mlp.weights_in", "mlp.weights_out") if self.is_gated else ("mlp.fc1", "mlp.fc2")
        self.norm1 = _layer_norm(config, weights, "norm1")
        self.query_key_value = _Linear(torch.cat(matrices), torch.cat(biases))
        self.project = _Linear(*affine("attention.output.dense", weights["layer_scale1.lambda1"]))
        self.norm2 = _layer_norm(config, weights, "norm2")
        self.expand = _Linear(*affine(expand, one), gelu=not self.is_gated)
        self.contract = _Linear(*affine(contract, weights["layer_scale2.lambda1"]))

    def forward(self, tokens: Tensor) -> Tensor:
        by_head = self.query_key_value(self.norm1(tokens)).unflatten(2, (3, self.heads, -1))
        attended = _attention(*by_head.permute(2, 0, 3, 1, 4).unbind())
        tokens = tokens + self.project(attended.transpose(1, 2).flatten(2))
        hidden = self.expand(self.norm2(tokens))
        if self.is_gated:
            gate, values = hidden.chunk(2, -1)
            hidden = functional.silu(gate) * values
        return tokens + self.contract(hidden)


def _attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """softmax(QKᵀ)V, each [image, head, token, dim].

    In bfloat16 on a CPU without AMX, torch's fused kernel is slower than two plain products. Centring the keys leaves
    the softmax as it is, and keeps the scores small enough for bfloat16.
    """
    is_cpu_bfloat16 = queries.device.type == "cpu" and queries.dtype == torch.bfloat16
    if is_cpu_bfloat16 and keys.shape[2] <= _MOST_UNFUSED_TOKENS and not torch.cpu.get_capabilities().get("amx_bf16"):
        centred = keys - keys.mean(2, keepdim=True)
        return (queries @ centred.mT).softmax(-1) @ values
    return functional.scaled_dot_product_attention(queries, keys, values, scale=1.0)


class _Linear(nn.Module):
    """A linear layer, and a GELU if asked. On an x86 CPU, oneDNN does both in one pass over prepacked weights."""

    def __init__(self, weight: Tensor, bias: Tensor, *, gelu: bool = False) -> None:
        super().__init__()
        self.weight, self.bias, self.gelu = nn.Parameter(weight), nn.Parameter(bias), gelu
        self._packed: list[Tensor] = []  # in a list, where an export does not look for constants

    def prepare(self, compute: Compute) -> None:
        """Convert the weights to the type that they will run in, and pack them where oneDNN can use that."""
        self.to(compute.dtype)
        if compute.device.type == "cpu" and _has_onednn(compute.dtype):
            self._packed = [torch.ops.mkldnn._reorder_linear_weight(self.weight.detach(), _USUAL_ROWS)]

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self.weight.dtype)
        if self._packed and not inputs.requires_grad and not torch.compiler.is_compiling():
            activation, variant = ("gelu", "none") if self.gelu else ("none", "")
            return torch.ops.mkldnn._linear_pointwise(inputs, self._packed[0], self.bias, activation, [], variant)
        outputs = functional.linear(inputs, self.weight, self.bias)
        return functional.gelu(outputs) if self.gelu else outputs


def _has_onednn(dtype: torch.dtype) -> bool:
    if not (torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2")):
        return False
    return dtype == torch.float32 or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _layer_norm(config: Json, weights: Mapping[str, Tensor], name: str) -> nn.LayerNorm:
    norm = nn.LayerNorm(config["hidden_size"], config["layer_norm_eps"])
    norm.weight, norm.bias = nn.Parameter(weights[f"{name}.weight"]), nn.Parameter(weights[f"{name}.bias"])
    return norm
