"""Real servers on loopback, for the length of a test."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest
import requests

from tests.samples import ROOT

NEEDS_SLURM = pytest.mark.skipif(
    not (
        shutil.which("slurmctld") and os.getuid() == 0 and socket.gethostbyname(socket.gethostname()).startswith("127.")
    ),
    reason="needs root, Slurm's daemons on PATH, and a host name that leads to loopback",
)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(*command):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def viewer(store):
    """The address of an MLflow server on this store."""
    url = f"http://127.0.0.1:{free_port()}"
    with running(sys.executable, ROOT / "run.py", "ui", "--port", url.rpartition(":")[2], f"store={store}") as process:

        def answers():
            assert process.poll() is None
            try:
                return requests.get(f"{url}/health", timeout=5).ok
            except requests.RequestException:
                return False

        wait_for(answers)
        yield url


@contextmanager
def slurm(folder, monkeypatch):
    """A cluster of this one machine, with a partition named short."""
    host = socket.gethostname().partition(".")[0]
    settings = f"""
        ClusterName=test SlurmctldHost={host}(127.0.0.1) SlurmctldPort={free_port()} SlurmdPort={free_port()}
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny AuthType=auth/none CredType=cred/none AuthInfo=cred_expire=5
        SlurmUser={getpass.getuser()} SlurmdUser={getpass.getuser()} StateSaveLocation={folder} SlurmdSpoolDir={folder}
        SlurmctldPidFile={folder}/ctld.pid SlurmdPidFile={folder}/d.pid SlurmdParameters=config_overrides
        SlurmctldLogFile={folder}/ctld.log SlurmdLogFile={folder}/d.log ProctrackType=proctrack/linuxproc
        SelectType=select/cons_tres MaxArraySize=3 KillWait=1 SchedulerParameters=sched_interval=1,batch_sched_delay=0
    """.split()
    nodes = [
        f"NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=20000",
        f"PartitionName=short Nodes={host} State=UP",
    ]
    folder.mkdir()
    (folder / "slurm.conf").write_text("\n".join([*settings, *nodes, ""]))
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    with ExitStack() as daemons:
        for name in ("slurmctld", "slurmd"):
            daemons.enter_context(running(name, "-D"))
        wait_for(lambda: "idle" in subprocess.run(["sinfo"], capture_output=True, text=True).stdout, 30)
        try:
            yield
        finally:
            subprocess.run(["scancel", "--signal=KILL", "--full", "--partition=short"], capture_output=True)
