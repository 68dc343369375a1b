"""A real Dask scheduler and worker processes, on loopback."""

import contextlib
import subprocess
import sys

import distributed

from drivenorm.mqtt.embedded import free_port


@contextlib.contextmanager
def dask_cluster(folder):
    """Yields its address and its two workers."""
    address, local = f"tcp://127.0.0.1:{(port := free_port())}", ["--host", "127.0.0.1"]
    quiet = [*local, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [
        "worker",
        address,
        *quiet,
        "--no-nanny",
        "--nthreads",
        "1",
        "--local-directory",
        folder,
    ]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *command], stderr=subprocess.DEVNULL)
        for command in (["scheduler", *quiet, "--port", str(port)], worker, worker)
    ]
    try:
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()
