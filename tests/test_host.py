"""The library leaves the program that calls it as it was, and keeps to a container's quota."""

import logging
import sys
import threading
import warnings

import numba
import psutil
import pytest
from planted import scene, with_noise
from threadpoolctl import threadpool_info, threadpool_limits

import hushcube as hc
from hushcube import quota
from hushcube.studies.comparison.own import load_function
from hushcube.tiling.layout import memory_budget
from hushcube.tiling.threads import single_threaded_blas


def test_files_and_denoising_leave_nothing_installed(tmp_path):
    def run(name):
        hc.write(tmp_path / f"{name}.tif", with_noise(scene(24, 20, 12)))
        hc.denoise_file(tmp_path / f"{name}.tif", tmp_path / f"{name}.zarr", "svd")

    # The libraries that the first run imports install filters of their own.
    run("first")
    with warnings.catch_warnings(action="error"):
        before = list(warnings.filters), list(sys.path)
        run("second")
        assert (warnings.filters, sys.path) == before
    assert logging.getLogger("tifffile").handlers == []


def test_a_users_function_finds_its_neighbours_without_a_lasting_path_entry(tmp_path):
    (tmp_path / "neighbour_of_mine.py").write_text("GAIN = 3")
    (tmp_path / "mine.py").write_text(
        "def scale(x):\n    from neighbour_of_mine import GAIN\n    return GAIN * x"
    )
    before = list(sys.path)
    assert load_function(str(tmp_path / "mine.py"), "scale", {})(2) == 6
    assert sys.path == before


def test_the_host_can_compile_a_function_that_has_no_module():
    import hushcube.compiled  # noqa: F401

    names = {}
    exec("def twice(x): return 2 * x", names)
    assert numba.njit(names["twice"])(4) == 8


@pytest.mark.skipif(sys.platform == "darwin", reason="threadpoolctl cannot see Accelerate")
def test_blas_gets_its_threads_back_whichever_caller_leaves_last():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    entered, released = threading.Event(), threading.Event()

    def outlast():
        with single_threaded_blas():
            entered.set()
            released.wait()

    with threadpool_limits(2, "blas"):
        with single_threaded_blas():
            (other := threading.Thread(target=outlast)).start()
            entered.wait()
            during = counts()
        released.set()
        other.join()
        assert (during, counts()) == ({1}, {2})


VERSION_2 = {
    "self": "0::/jobs/7",
    "jobs/7/cpu.max": "max 100000",
    "jobs/7/memory.max": "max",
    "jobs/cpu.max": "50000 100000",
    "jobs/memory.max": "600000000",
}
# Inside a container, the host's name for the group is the root of the mount.
VERSION_1 = {
    "self": "4:memory:/docker/7\n2:cpu,cpuacct:/docker/7",
    "cpu/cpu.cfs_quota_us": "100000",
    "cpu/cpu.cfs_period_us": "100000",
    "memory/memory.limit_in_bytes": "600000000",
}


@pytest.fixture
def control_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(quota, "_MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(quota, "_MOUNT", tmp_path)
    monkeypatch.setattr(quota, "_core_quotas", quota._core_quotas.__wrapped__)
    return tmp_path


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_a_containers_quota_sets_the_cores_and_the_memory(control_groups, files):
    assert quota.granted_memory() == psutil.virtual_memory().total
    for name, text in files.items():
        (control_groups / name).parent.mkdir(parents=True, exist_ok=True)
        (control_groups / name).write_text(text + "\n")
    assert (quota.granted_cores(), quota.granted_memory()) == (1, 600_000_000)
    assert memory_budget(None) == 540_000_000
