"""The evidence for one prediction at each position of its image, by either of two methods.

The gradient follows Selvaraju et al., https://arxiv.org/abs/1610.02391. A position's evidence is gradient · (activation
− the image's mean activation): to first order, what the margin would lose if that position were like the rest of the
image. Each part of the vector is followed back to the last place where it still has positions, so nothing is counted
twice.

Occlusion follows Zeiler and Fergus, https://arxiv.org/abs/1311.2901, section 4.2. It needs no gradient, and takes one
pass of the encoder for each place of the cover.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor, nn

from fsl_core.base.device import out_of_memory
from fsl_core.classifier.defects import log_odds
from fsl_core.classifier.predictor import Predictor
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.embeddings.encoding import Encoding
from fsl_core.encoders.networks.backbones import Activations, token_grid
from fsl_core.methods.live import encoder_passes, live_pool

_FEWEST_TOKENS = 4  # a grid of 2 × 2; fewer are class or pooling tokens
_CELLS = 8  # for occlusion, along each side
_COVER = 2  # cells along each side: a detail that straddles two is then hidden whole at least once


@dataclass(frozen=True, eq=False)
class Decision:
    """The class `way` that `predictor` gave to `row` of `queries`, which can be asked again with other features."""

    predictor: Predictor
    queries: Embeddings
    """The one image, or for a transductive method all that were answered with it."""
    row: int
    way: int

    def pixels(self) -> list[Tensor]:
        """The image as each encoder sees it, 0–255 [1, size, size, 3]."""
        steps = [encoding.encoder.preprocessing for encoding in self.queries.encodings]
        images = self.queries.dataset.images
        return [torch.tensor(step.resize(images.image(self.row, step.least_decoded)))[None] for step in steps]

    def margin(self, passes: Sequence[Activations]) -> Tensor:
        """The log-odds of the class against all others, if each encoder's pass over the image had given these."""
        outputs = self.predictor.outputs(live_pool(self.queries, self.row, passes))
        return log_odds(outputs.logits[self.row], self.way)


@dataclass(frozen=True, eq=False)
class _Pass:
    """One encoder's pass over the image."""

    found: Activations
    leaves: Activations
    """The same values without their history, at which the margin's gradient stops."""
    tokens: list[Tensor]
    """What each LayerNorm gave, [1, token, dim], in their order."""


@torch.enable_grad()
def gradient_evidence(decision: Decision) -> Tensor | None:
    """[height, width], or None where the method or an encoder gives no gradient."""
    encodings = decision.queries.encodings
    # A transductive method learns from the queries in steps of its own, which no gradient follows.
    if decision.predictor.method.transductive or any(encoding.encoder.build is None for encoding in encodings):
        return None
    passes = [_traced(encoding, pixels) for encoding, pixels in zip(encodings, decision.pixels(), strict=True)]
    leaves = [leaf for run in passes for leaf in (run.leaves.vectors, run.leaves.maps, *run.leaves.stages)]
    try:
        decision.margin([run.leaves for run in passes]).backward(inputs=leaves)
    except RuntimeError as error:  # how torch says that a step, such as one in NumPy, has no gradient
        if out_of_memory(error):
            raise
        return None
    maps = []
    for encoding, run in zip(encodings, passes, strict=True):
        maps += [_evidence(grid, grid.grad) for grid in (run.leaves.maps, *run.leaves.stages) if grid.grad is not None]
        if (behind := _behind_pooling(run)) is None:
            return None
        maps += map(encoding.encoder.readout.posed, behind)
    if not maps:
        return None
    total = _added(maps)
    return total if total.isfinite().all() and total.any() else None


def _traced(encoding: Encoding, pixels: Tensor) -> _Pass:
    encoder, compute = encoding.encoder, encoding.compute
    images = encoder.preprocessing.normalise(pixels.to(compute.device)).requires_grad_()
    with _normalised_tokens(encoder.network(compute)) as tokens:
        found = encoder.activations(images, compute, stages=encoder.readout.widens)
    vectors, maps, *stages = (t.detach().float().requires_grad_() for t in (found.vectors, found.maps, *found.stages))
    return _Pass(found, Activations(vectors, maps, tuple(stages)), tokens)


@contextmanager
def _normalised_tokens(network: nn.Module) -> Iterator[list[Tensor]]:
    """Collects what each LayerNorm gives in this thread. Others may be running the same network."""
    thread = threading.get_ident()
    outputs: list[Tensor] = []

    def keep(module: nn.Module, inputs: object, output: Tensor) -> None:
        if threading.get_ident() == thread and output.ndim == 3 and output.shape[1] >= _FEWEST_TOKENS:
            outputs.append(output)

    with ExitStack() as hooks:
        for module in network.modules():
            if isinstance(module, nn.LayerNorm):
                hooks.enter_context(module.register_forward_hook(keep))
        yield outputs


def _behind_pooling(run: _Pass) -> list[Tensor] | None:
    """The evidence that comes through the network's pooled vector; None if it cannot be followed.

    A CNN pools its last feature map. A class token does not read the last tokens, but those that enter the last
    attention, so the search goes back until some position has a gradient.
    """
    if (pull := run.leaves.vectors.grad) is None or not pull.any():
        return []
    for source in (run.found.maps, *reversed(run.tokens)):
        (gradient,) = torch.autograd.grad(run.found.vectors, source, pull, retain_graph=True, materialize_grads=True)
        if source.ndim == 3:
            source, gradient = token_grid(source), token_grid(gradient)
        if gradient.any():
            return [_evidence(source, gradient)]
    return None


def _evidence(activations: Tensor, gradient: Tensor) -> Tensor:
    """[height, width], from two of [1, channel, height, width]."""
    values = activations.detach().float()
    return (gradient * (values - values.mean((2, 3), keepdim=True))).sum(1)[0].cpu()


def _added(maps: Sequence[Tensor]) -> Tensor:
    """On a grid as fine as the second coarsest: early stages are too speckled to read. Each map keeps its total."""
    side = sorted({len(one) for one in maps})[:2][-1]
    resized = [
        nn.functional.interpolate(one[None, None], (side, side), mode="bilinear", antialias=True)[0, 0]
        * (one.numel() / side**2)
        for one in maps
    ]
    return torch.stack(resized).sum(0)


@torch.no_grad()
def occlusion_evidence(decision: Decision) -> Tensor:
    """[height, width]: what the margin loses, on average, while a cell is covered with the image's mean colour."""
    pixels = decision.pixels()

    def margin(images: list[Tensor]) -> float:
        return float(decision.margin(encoder_passes(decision.queries, images)))

    whole = margin(pixels)
    lost, covered = torch.zeros(_CELLS, _CELLS), torch.zeros(_CELLS, _CELLS)
    for top, left in product(range(_CELLS - _COVER + 1), repeat=2):
        cells = slice(top, top + _COVER), slice(left, left + _COVER)
        lost[cells] += whole - margin([_covered(image, *cells) for image in pixels])
        covered[cells] += 1
    return (lost / covered).nan_to_num(0, 0, 0)


def _covered(image: Tensor, *cells: slice) -> Tensor:
    """A copy of [1, size, size, 3] with these rows and columns of cells hidden."""
    size = image.shape[1]
    rows, columns = (slice(span.start * size // _CELLS, span.stop * size // _CELLS) for span in cells)
    copy = image.clone()
    copy[:, rows, columns] = image.float().mean((1, 2)).round().to(image.dtype)
    return copy
