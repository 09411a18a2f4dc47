"""A Dask scheduler and workers as separate programs, on loopback."""

import json
import os
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import distributed

ENVIRONMENT = {
    "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *sys.path]),
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "15s",  # how long a killed worker is waited for
}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


@contextmanager
def separate_programs(folder, workers=2):
    """Yields the scheduler's address."""
    file, programs = folder / "scheduler.json", []

    def start(*arguments):
        common = ["--host", "127.0.0.1", "--scheduler-file", str(file), "--no-dashboard"]
        command = [sys.executable, "-m", "dask", *arguments, *common]
        command += ["--dashboard-address", "127.0.0.1:0"]
        environment = os.environ | ENVIRONMENT | {"DASK_TEMPORARY_DIRECTORY": str(folder)}
        programs.append(
            subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)
        )

    try:
        start("scheduler", "--port", "0")
        for _ in range(workers):
            start("worker", "--nthreads", "1", "--memory-limit", "2GB", "--no-nanny")
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers)
        yield address
    finally:
        for program in programs:
            program.kill()
            program.wait()


def start_command(line):
    command = [sys.executable, "-m", "octree_cli", *shlex.split(line)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | ENVIRONMENT, start_new_session=True, **pipes)
