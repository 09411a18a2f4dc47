"""A build says when it has no worker, or an unsuited one, and stops."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import distributed
import pytest

from octree_cli import ClusterError
from octree_cli.survey import roster
from octree_cli.survey.dask_cluster import Cluster


@pytest.fixture
def cluster():
    """In this process, with no worker yet."""
    settings = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1"}
    with distributed.LocalCluster(
        n_workers=0, threads_per_worker=1, dashboard_address="127.0.0.1:0", **settings
    ) as local:
        yield local


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster, set_as_default=False) as client:
        yield client


def start(cluster, client, folder, timeout=1):
    """A worker, and a task on it that lasts."""
    cluster.scale(1)
    client.wait_for_workers(1)
    started, may_end = distributed.Event("started", client), distributed.Event("may end", client)

    def task():
        started.set()
        with suppress(Exception):
            may_end.wait(20)

    running = ThreadPoolExecutor(1).submit(Cluster(client, folder, timeout).each, "test", [task])
    started.wait(30)
    return running, may_end


def test_no_worker_from_the_start(client, tmp_path, caplog):
    with (
        caplog.at_level("INFO", "octree_cli"),
        pytest.raises(ClusterError, match="no running worker for"),
    ):
        Cluster(client, tmp_path, 0.2)
    assert "waiting up to 0.2 s" in caplog.text


def test_no_worker_is_left(cluster, client, tmp_path):
    running, _ = start(cluster, client, tmp_path)
    (worker,) = cluster.workers.values()
    cluster.sync(worker.close, executor_wait=False)
    with pytest.raises(ClusterError, match="no running worker for 1 s"):
        running.result(60)


@pytest.mark.parametrize("is_suited", [True, False])
def test_a_worker_that_joins_late_is_checked(cluster, client, tmp_path, is_suited):
    (folder := tmp_path / "shared").mkdir()
    running, may_end = start(cluster, client, folder)
    if is_suited:
        cluster.scale(2)
        client.wait_for_workers(2)
        may_end.set()
        assert running.result(60) == [None]
    else:
        folder.rmdir()
        cluster.scale(2)
        with pytest.raises(ClusterError, match="does not see"):
            running.result(60)
        may_end.set()


def test_a_task_does_not_run_on_another_version(tmp_path):
    with pytest.raises(ClusterError, match="another version"):
        roster.run_if_suited(-1, tmp_path, time.time)


def test_another_version_of_dask_is_named(client, tmp_path, monkeypatch):
    theirs = roster._versions() | {"Dask": "2019.1.0"}
    monkeypatch.setattr(client, "run_on_scheduler", lambda *_, **__: theirs)
    with pytest.raises(
        ClusterError, match=r"scheduler has another version of Dask: 2019\.1\.0, where"
    ):
        Cluster(client, tmp_path, 1)


def test_a_greeting_that_fails_is_tried_again(octree, scheduler, monkeypatch):
    def failing_once(*arguments, **options):
        monkeypatch.setattr(distributed, "Client", client_class)
        raise AssertionError

    client_class = distributed.Client
    monkeypatch.setattr(distributed, "Client", failing_once)
    assert octree(f"build torus.ply -d 3 -o tree --scheduler {scheduler}").code == 0
