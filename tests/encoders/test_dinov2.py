"""The pretrained DINOv2 against transformers, which is the reference."""

import numpy as np
import pytest
import torch
import transformers

from fsl_core.base.device import Compute
from fsl_core.encoders.hub import fetch
from fsl_core.encoders.readout import patch_grid
from tests.helpers import photo

CPU = torch.device("cpu")


def images_for(encoder):
    pixels = np.stack([encoder.preprocessing.resize(photo(1, 1, (60, 40)))])
    return encoder.preprocessing.normalise(torch.from_numpy(pixels))


def reference():
    folder = fetch("facebook/dinov2-small", "config.json").parent
    return transformers.Dinov2Model.from_pretrained(folder).requires_grad_(False)


@pytest.mark.parametrize("size", [224, 70])
def test_it_gives_the_class_token_and_blocks_3_6_9_and_12_through_the_final_norm(pretrained, size):
    encoder, compute, model = pretrained(f"dinov2-small+{size}px"), Compute(CPU, torch.float32), reference()
    images = images_for(encoder)
    output = model(images, output_hidden_states=True)
    grids = [model.layernorm(hidden)[:, 1:].mT.unflatten(2, (size // 14, -1)) for hidden in output.hidden_states[3::3]]
    found = encoder.activations(images, compute, stages=True)
    torch.testing.assert_close(found.vectors, output.pooler_output, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(list(found.stages), grids, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(
        patch_grid(found.stages, encoder.network(compute).final_norm), patch_grid(grids, model.layernorm)
    )
    plain = encoder.activations(images, compute, stages=False)
    assert torch.equal(plain.vectors, found.vectors)
    assert torch.equal(plain.maps, found.stages[-1])


def test_its_gradient_is_the_references(pretrained):
    encoder = pretrained("dinov2-small+70px")
    images = images_for(encoder).requires_grad_()
    vectors = encoder.activations(images, Compute(CPU, torch.float32), stages=False).vectors
    found, expected = (torch.autograd.grad(v[0, 0], images)[0] for v in (vectors, reference()(images).pooler_output))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)


def test_bfloat16_stays_close_to_float32(pretrained):
    encoder = pretrained("dinov2-small+70px")
    images = images_for(encoder)
    exact, fast = (encoder.activations(images, Compute(CPU, dtype), True) for dtype in (torch.float32, torch.bfloat16))
    assert torch.cosine_similarity(exact.vectors, fast.vectors).min() > 0.999
    assert torch.cosine_similarity(exact.maps, fast.maps).mean() > 0.999
