import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hushcube.errors import InputError, OptionError
from hushcube.learn import CutBlur, Cutout, FlipRotate, Mixup, PatchMask
from hushcube.learn.augment import parse_augmentation

KINDS = [PatchMask, CutBlur, Cutout, Mixup, FlipRotate]


def pair(*shape):
    torch.manual_seed(0)
    clean = torch.rand(shape)
    return clean + 2, clean


@pytest.mark.parametrize("kind", KINDS)
def test_seeded_and_leaves_its_inputs_alone(kind):
    noisy, clean = pair(8, 3, 12, 12)
    first, again, other = (kind(p=1, seed=seed)(noisy, clean) for seed in (1, 1, 2))
    assert torch.equal(first.input, again.input)
    assert not torch.equal(first.input, other.input)
    assert (first.mask.shape, first.mask.dtype) == ((8, 1, 12, 12), torch.bool)
    torch.testing.assert_close((noisy, clean), pair(8, 3, 12, 12), rtol=0, atol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_probability_zero_changes_nothing(kind):
    noisy, clean = pair(4, 2, 8, 8)
    result = kind(p=0)(noisy, clean)
    torch.testing.assert_close((result.input, result.target), (noisy, clean), rtol=0, atol=0)
    assert not result.mask.any()


@pytest.mark.parametrize("kind", KINDS)
def test_stays_on_the_batch_s_device_and_type(kind):
    images = torch.empty(4, 2, 8, 8, device="meta", dtype=torch.float16)
    result = kind(p=1)(images, images, torch.empty(4, 2, 1, 1, device="meta"))
    assert {part.device.type for part in result} == {"meta"}
    assert result.input.dtype == result.target.dtype == torch.float16


def test_without_a_seed_it_follows_torch_and_moves_on():
    noisy, clean = pair(8, 1, 8, 8)
    masks = []
    for _ in range(2):
        torch.manual_seed(5)
        masks += [PatchMask(p=1)(noisy, clean).mask for _ in range(2)]
    assert torch.equal(masks[0], masks[2])
    assert not torch.equal(masks[0], masks[1])


@given(rows=st.integers(4, 30), cols=st.integers(4, 30), seed=st.integers(0, 99))
def test_patchmask_swaps_five_whole_cells_in_every_band(rows, cols, seed):
    noisy, clean = pair(2, 3, rows, cols)
    result = PatchMask(p=1, base="noisy", seed=seed)(noisy, clean)
    assert torch.equal(result.input, torch.where(result.mask, clean, noisy))
    assert torch.equal(result.target, clean)
    for mask in result.mask[:, 0].float():
        cells = [
            mask[i * rows // 4 : (i + 1) * rows // 4, j * cols // 4 : (j + 1) * cols // 4].mean()
            for i in range(4)
            for j in range(4)
        ]
        assert sorted(map(float, cells)) == [0] * 11 + [1] * 5


@pytest.mark.parametrize("kind", [PatchMask, CutBlur])
def test_the_two_outputs_are_complementary(kind):
    noisy, clean = pair(4, 2, 16, 16)
    one, other = (kind(p=1, base=base, seed=3)(noisy, clean) for base in ("noisy", "clean"))
    assert torch.equal(one.mask, ~other.mask)
    torch.testing.assert_close(one.input + other.input, noisy + clean)


@pytest.mark.parametrize(
    ("round_down", "counts"), [(False, [2, 3, 5, 6, 8]), (True, [1, 3, 4, 6, 8])]
)
def test_rounding_of_the_cell_count(round_down, counts):
    swaps = [
        PatchMask(1, 16, tenth / 10, base="noisy", round_down=round_down) for tenth in range(1, 6)
    ]
    assert [int(swap(*pair(1, 1, 4, 4)).mask.sum()) for swap in swaps] == counts


def test_each_sample_has_its_own_chance_coin_and_cells():
    mask = PatchMask(seed=0)(*pair(4000, 1, 4, 4)).mask
    shares = np.bincount(mask.sum((1, 2, 3)), minlength=17) / 4000
    assert shares[[0, 5, 11]] == pytest.approx([0.7, 0.15, 0.15], abs=0.02)
    assert mask.float().mean(0).numpy() == pytest.approx(0.15, abs=0.025)


def test_grids():
    assert [PatchMask(patches=n).grid for n in (64, 12, 7, (2, 5))] == [
        (8, 8),
        (3, 4),
        (1, 7),
        (2, 5),
    ]
    assert not PatchMask(p=1, patches=0)(*pair(8, 1, 4, 4)).mask.any()
    with pytest.raises(OptionError, match="finer than the 3x9"):
        PatchMask()(*pair(1, 1, 3, 9))


def test_per_band_masks_differ():
    mask = PatchMask(p=1, base="noisy", per_band=True, seed=0)(*pair(1, 6, 4, 4)).mask
    assert mask.sum((2, 3)).tolist() == [[5] * 6]
    assert not (mask == mask[:, :1]).all()


def test_sigma_is_zero_where_the_noise_is_gone():
    noisy, clean = pair(4, 2, 8, 8)
    result = PatchMask(p=1, seed=0)(noisy, clean, torch.full((4, 2, 1, 1), 2.0))
    torch.testing.assert_close(result.sigma, result.input - clean)


def test_cutblur_is_one_rectangle_of_seven_tenths_of_each_side():
    for mask in CutBlur(p=1, base="noisy", seed=0)(*pair(20, 1, 100, 50)).mask[:, 0]:
        rows, cols = int(mask.any(1).sum()), int(mask.any(0).sum())
        assert mask.sum() == rows * cols
        assert 66 <= rows <= 73
        assert cols == rows // 2


def test_cutout_zeroes_a_clipped_square_of_the_input_only():
    noisy, clean = pair(200, 2, 4, 4)
    result = Cutout(p=1, seed=0)(noisy, clean)
    assert torch.equal(result.input == 0, result.mask.expand_as(noisy))
    assert set(result.mask.sum((1, 2, 3)).tolist()) == {1, 2, 4}
    assert torch.equal(result.target, clean)


def test_mixup_blends_input_and_target_alike_and_tracks_the_noise():
    clean = torch.arange(16.0).view(16, 1, 1, 1).expand(16, 1, 100, 100)
    noisy = clean + torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))
    result = Mixup(p=1, alpha=2, seed=0)(noisy, clean, torch.ones(16, 1, 1, 1))
    noise = result.input - result.target
    assert not torch.equal(result.target, clean)
    assert noise.mean((1, 2, 3)).abs().max() < 0.05
    torch.testing.assert_close(noise.std((1, 2, 3)), result.sigma.flatten(), rtol=0.03, atol=0)


def test_mixup_with_the_clean_image_only_weakens_the_noise():
    noisy, clean = pair(8, 1, 2, 2)
    result = Mixup(p=1, partner="clean", seed=0)(noisy, clean, torch.tensor(2.0))
    torch.testing.assert_close(result.input - clean, result.sigma.expand_as(clean))
    assert torch.equal(result.target, clean)


@pytest.mark.parametrize(("cols", "symmetries"), [(3, 8), (4, 4)])
def test_flips_reach_every_symmetry_and_keep_pairs_aligned(cols, symmetries):
    clean = torch.arange(3.0 * cols).view(3, cols).expand(200, 1, 3, cols)
    result = FlipRotate(seed=0)(clean + 1, clean)
    assert len(result.target.unique(dim=0)) == symmetries
    assert torch.equal(result.input, result.target + 1)


def test_notation():
    text = " PatchMask: p=0.5, patches=2x4, per-band=True, base=clean"
    assert parse_augmentation(text) == (PatchMask(0.5, (2, 4), base="clean", per_band=True), False)
    assert parse_augmentation("patchmask:p=1/4:add=true") == (PatchMask(0.25), True)
    assert parse_augmentation("None") is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("patchmusk", "choose one of none, patchmask"),
        ("patchmask:p=30", "between 0 and 1"),
        ("patchmask:ratio=nan", "give a number"),
        ("patchmask:patches=many", "give a whole number or 2 whole"),
        ("patchmask:patches=0x4", "whole number"),
        ("cutout:ratio=1", "choose from p, size"),
        ("mixup:alpha=0", "above 0"),
    ],
)
def test_bad_notation_names_the_cause(text, cause):
    with pytest.raises(OptionError, match=cause):
        parse_augmentation(text)


def test_a_single_image_is_refused():
    with pytest.raises(InputError, match="n, bands, rows, cols"):
        PatchMask()(*pair(3, 8, 8))
