import logging

import pytest

import hushcube as hc
from hushcube import formats

SCENES = [
    "ang20160910t185702_rdn_img",
    "apple_quality",
    "capture/core_01",
    "dark_reflectance",
    "EMIT_L2A_RFL_001",
    "face_mask",
    "field_obs_1",
    "wyvern_ab12",
    "wyvern_ab12_second_pass",
]
COMPANIONS = {
    "ang20160910t185702_rdn_obs_ort": "viewing geometry",
    "AV320240905t173728_L2A_OE_UNC_ORT": "an uncertainty",
    "capture/DARKREF_core_01": "a dark or white reference",
    "capture/WHITEREF_core_01": "a dark or white reference",
    "darkReference2": "a dark or white reference",
    "EMIT_L2A_MASK_001": "a mask or quicklook",
    "EMIT_L2A_RFLUNCERT_001": "an uncertainty",
    "white_reference_crop": "a dark or white reference",
    "wyvern_ab12_pixel_quality_mask": "the mask of another cube",
}


def test_only_scenes_are_found_and_the_rest_is_listed(tmp_path, samples, caplog):
    caplog.set_level(logging.INFO)
    (tmp_path / "capture").mkdir()
    for name in (*SCENES, *COMPANIONS):
        hc.write(tmp_path / f"{name}.hdr", samples)
    assert set(formats.find_cubes(tmp_path)) == {tmp_path / f"{name}.hdr" for name in SCENES}
    assert len(caplog.records) == len(COMPANIONS)
    for name, kind in COMPANIONS.items():
        assert f"{tmp_path / name}.hdr, which is named as {kind}:" in caplog.text
    assert hc.read(tmp_path / "capture").source.path.name == "core_01.hdr"


@pytest.mark.parametrize("suffix", [".RAW", ".Img", ".cube", ""])
def test_a_header_finds_its_samples_under_any_suffix(scene, samples, suffix):
    data = scene.with_suffix(".img").rename(scene.with_suffix(suffix))
    hc.write(scene.with_suffix(".tif"), samples[..., :3])
    for path in (scene, data):
        assert hc.read(path).data[1, 2, 3] == samples[1, 2, 3]


@pytest.mark.parametrize("suffix", [".tif", ".nc", ".npy", ".mat"])
def test_content_counts_before_the_name(tmp_path, samples, suffix):
    hc.write(tmp_path / f"a{suffix}", samples)
    for name in ("b.unknown", "b.hdf", "b.tif"):
        (tmp_path / name).write_bytes((tmp_path / f"a{suffix}").read_bytes())
        assert hc.read(tmp_path / name).data[1, 2, 3] == samples[1, 2, 3]


def test_a_damaged_header_is_listed_and_does_not_stop_the_search(scene, samples):
    hc.write(scene.with_name("a.tif"), samples)
    scene.with_name("a.hdr").write_text("ENVI\nwavelength = {400,")
    assert [path.name for path in formats.find_cubes(scene.parent)] == [
        "a.hdr",
        "a.tif",
        "scene.hdr",
    ]
