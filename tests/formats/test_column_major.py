"""Files whose rows run fastest, as MATLAB and Fortran store them."""

import h5py
import numpy as np
import pytest
import scipy.io

import hushcube as hc
from hushcube.formats import raw, unpacking

CUBE = np.random.default_rng(0).integers(0, 4000, (200, 30, 12)).astype(np.int16)


def version_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("cube", data=CUBE.T, chunks=(1, 8, 200), compression="gzip")
        file["cube"].attrs["MATLAB_class"] = np.bytes_("int16")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


SAVERS = {
    "plain.mat": lambda path: scipy.io.savemat(path, {"cube": CUBE}),
    "packed.mat": lambda path: scipy.io.savemat(path, {"cube": CUBE}, do_compression=True),
    "hdf5.mat": version_73,
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(CUBE)),
}


@pytest.mark.parametrize("name", SAVERS)
def test_reading_by_strips_passes_over_the_samples_a_few_times(name, tmp_path, monkeypatch):
    SAVERS[name](tmp_path / name)
    sizes, read_spans = [], raw._read_spans

    def counted(file, spans):
        sizes.extend(len(span) for _, span in spans)
        read_spans(file, spans)

    monkeypatch.setattr(unpacking, "_SMALL_BYTES", 1000)
    monkeypatch.setattr(unpacking, "_UNIT_BYTES", 40_000)
    monkeypatch.setattr(raw, "_read_spans", counted)
    data = hc.read(tmp_path / name).data
    strips = [data[top : top + 5] for top in range(0, 200, 5)]
    np.testing.assert_array_equal(np.concatenate(strips), CUBE)
    assert sum(sizes) <= 3 * CUBE.nbytes
    np.testing.assert_array_equal(data[:, 3:9, 2], CUBE[:, 3:9, 2])
