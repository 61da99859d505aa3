import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from distributed import Client, LocalCluster
from planted import scene, with_noise

import hushcube as hc
from hushcube.errors import OptionError
from hushcube.tiling import engine


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_cluster_gives_the_local_result_even_if_a_worker_is_killed(tmp_path, tile_side):
    hc.write(tmp_path / "scene.hdr", with_noise(scene(160, 128, 12)))
    tile_side(32)
    local = hc.denoise_file(tmp_path / "scene.hdr", tmp_path / "local.hdr").path
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        victims = [min(client.run(os.getpid).values())]

        def kill_one(stage, done, total):
            if done == 3:
                os.kill(victims.pop(), signal.SIGKILL)

        address = cluster.scheduler_address
        far = hc.denoise_file(tmp_path / "scene.hdr", scheduler=address, progress=kill_one).path
    assert not victims
    np.testing.assert_allclose(hc.read(far).data, hc.read(local).data, atol=1e-4)


def test_a_malformed_address_is_named(tmp_path):
    hc.write(tmp_path / "scene.hdr", scene())
    with pytest.raises(OptionError, match="no Dask scheduler answers"):
        hc.denoise_file(tmp_path / "scene.hdr", scheduler="nonsense://127.0.0.1")


@contextmanager
def started(role, *arguments):
    options = ["--scheduler-file", "cluster.json", "--host", "127.0.0.1", "--no-dashboard"]
    options += ["--dashboard-address", "127.0.0.1:0", *arguments]
    command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("victim", "cause"), [("worker", "has no workers"), ("scheduler", "scheduler has gone")]
)
def test_a_cluster_that_dies_is_named(tmp_path, tile_side, monkeypatch, victim, cause):
    monkeypatch.chdir(tmp_path)
    hc.write("scene.hdr", with_noise(scene(96, 96, 12)))
    tile_side(16)
    with (
        started("scheduler", "--port", "0") as scheduler,
        started("worker", "--no-nanny", "--nthreads", "1") as worker,
    ):
        with Client(scheduler_file="cluster.json", set_as_default=False) as client:
            address = client.scheduler.address
        monkeypatch.setattr("hushcube.tiling.engine._CONNECT_SECONDS", 3)

        def kill(stage, done, total):
            if done == 2:
                monkeypatch.setattr("hushcube.tiling.engine._WORKERLESS_SECONDS", 1)
                {"worker": worker, "scheduler": scheduler}[victim].kill()

        with pytest.raises(OptionError, match=cause):
            hc.denoise_file("scene.hdr", method="svd", scheduler=address, progress=kill)
    assert not list(tmp_path.glob("*scene_denoised*"))


def test_a_worker_that_dies_before_its_finished_tile_is_fetched_is_noticed():
    def result(timeout=None):
        assert timeout, "this would wait for ever"
        raise TimeoutError

    future = SimpleNamespace(done=lambda: True, result=result)
    client = SimpleNamespace(nthreads=dict, wait_for_workers=lambda count, timeout: result(timeout))
    with pytest.raises(OptionError, match="has no workers"):
        engine._result(future, client)
