import numpy as np
import pytest
import safetensors.torch
import torch
from scipy.spatial.distance import cdist

from fsl_core import UserError
from fsl_core.data.annotations.marks import marks
from fsl_core.methods.patch_bank import PatchBank, marks_on_patches


def appearance(parts, rows):
    patches = parts.patches(rows).flatten(0, 2).double().numpy()
    return patches[:, : patches.shape[1] // 2]


def test_heat_is_the_cosine_distance_from_the_nearest_usual_patch(parts, rows):
    seen = PatchBank.fit(parts, rows["good"]).look(parts, rows["rust"])
    expected = cdist(appearance(parts, rows["rust"]), appearance(parts, rows["good"]), "cosine").min(1)
    np.testing.assert_allclose(seen.heat.flatten(), expected, atol=2e-4)
    np.testing.assert_allclose(seen.scores, expected.reshape(10, 64).max(1), atol=2e-4)  # 1% of 64 patches is one


def test_planted_defects_are_found_placed_and_told_apart(parts, rows):
    bank, defective = PatchBank.fit(parts, rows["good"][:5]), np.concatenate([rows["rust"], rows["ink"]])
    seen = bank.look(parts, defective)
    assert seen.scores.min() > bank.look(parts, rows["good"][5:]).scores.max()
    hottest, planted = seen.heat.flatten(1).argmax(1), marks(parts.dataset, defective, 8, 8).reshape(20, -1).argmax(1)
    assert np.abs(np.subtract(np.divmod(hottest.numpy(), 8), np.divmod(planted, 8))).max() <= 1
    nearest = (seen.vectors @ seen.vectors.T).fill_diagonal_(-1).argmax(1)
    assert (nearest // 10).tolist() == [0] * 10 + [1] * 10


def test_leaving_a_group_out_is_fitting_without_it(parts, rows):
    good, groups = rows["good"], np.arange(10) // 2 + 7
    together = PatchBank.fit(parts, good, groups).look(parts, good, groups)
    for group in set(groups):
        alone = PatchBank.fit(parts, good[groups != group]).look(parts, good[groups == group])
        torch.testing.assert_close(together.heat[groups == group], alone.heat)


def test_the_only_group_cannot_be_left_out(parts, rows):
    bank = PatchBank.fit(parts, rows["good"], np.zeros(10, int))
    with pytest.raises(UserError, match="at least two"):
        bank.look(parts, rows["good"], np.zeros(10, int))


def test_a_bank_is_bounded_seeded_and_blind_to_order(parts, rows):
    bank = PatchBank.fit(parts, rows["good"], most=100)
    assert len(bank.patches) == 100
    assert set(bank.groups.tolist()) == set(rows["good"])
    backwards = parts.take(rows["good"][::-1])
    assert torch.equal(PatchBank.fit(backwards, np.arange(10), most=100).patches, bank.patches)
    assert not torch.equal(PatchBank.fit(parts, rows["good"], most=100, seed=1).patches, bank.patches)


def test_a_restored_bank_answers_the_same_alone_as_in_a_batch(parts, rows):
    bank = PatchBank.fit(parts, rows["good"])
    restored = PatchBank.restore(safetensors.torch.load(safetensors.torch.save(bank.state())))
    together = bank.look(parts, rows["ink"])
    assert all(map(torch.equal, restored.look(parts, rows["ink"]), together))
    for alone, among in zip(restored.look(parts, rows["ink"][[6]]), together, strict=True):
        torch.testing.assert_close(alone[0], among[6], atol=1e-4, rtol=0)
    assert len(bank.look(parts, rows["ink"][:0]).scores) == 0


def test_a_mask_draws_the_vector_towards_a_defect_that_the_bank_takes_for_usual(parts, rows):
    both = np.concatenate([rows["good"], rows["rust"]])
    rust = PatchBank.fit(parts, rows["good"]).look(parts, rows["rust"]).vectors
    blind = PatchBank.fit(parts, both)
    plain, marked = (
        blind.look(parts, both).vectors,
        blind.look(parts, both, marks=marks_on_patches(parts, both)).vectors,
    )
    torch.testing.assert_close(marked[:10], plain[:10])  # their masks are empty
    assert ((marked[10:] * rust).sum(1) > (plain[10:] * rust).sum(1)).all()
