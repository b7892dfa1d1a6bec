"""A real SLURM on this machine, with its own key, ports and state."""

import contextlib
import getpass
import os
import secrets
import socket
import subprocess
import tempfile
from pathlib import Path

from servers import BIN, free_port, server, wait_until

PATH = f"{BIN}:{os.environ['PATH']}:/usr/sbin"
SETTINGS = """
ClusterName=repscope
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={port}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MailProg=/bin/true
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, folder):
        self.folder = folder
        self.environment = os.environ | {"PATH": PATH, "SLURM_CONF": str(folder / "slurm.conf")}

    def __call__(self, *command):
        options = {"env": self.environment, "cwd": self.folder, "text": True, "timeout": 60}
        return subprocess.check_output(list(map(str, command)), **options).strip()

    def field(self, job, name):
        return self("squeue", "--noheader", "--states=all", f"--jobs={job}", f"--Format={name}")

    def output(self, job):
        return (self.folder / f"slurm-{job}.out").read_text()


@contextlib.contextmanager
def running_slurm(nodes=1):
    """Its daemons listen on the address of the machine's name."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name, contextlib.ExitStack() as stack:
        slurm, port = Slurm(folder := Path(name)), free_port()
        ports = {f"node{number}": free_port() for number in range(nodes)}
        host = socket.gethostname().partition(".")[0]
        lines = [
            f"NodeName={node} NodeHostname={host} NodeAddr=127.0.0.1 Port={own} CPUs=1 RealMemory=4000\n"
            for node, own in ports.items()
        ]
        settings = SETTINGS.format(host=host, port=port, user=getpass.getuser(), folder=folder)
        (folder / "slurm.conf").write_text("".join(lines) + settings)
        folder.chmod(0o755)  # munged wants its socket within everyone's reach
        (key := folder / "munge.key").touch(0o600)
        key.write_bytes(secrets.token_bytes(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        munge = ["munged", "--foreground", f"--socket={folder}/munge", *files]
        stack.enter_context(server(munge, (folder / "munge").exists, folder, **slurm.environment))
        stack.enter_context(server(["slurmctld", "-D"], port, folder, **slurm.environment))
        for node, own in ports.items():
            stack.enter_context(server(["slurmd", "-D", "-N", node], own, folder, **slurm.environment))
        wait_until(lambda: slurm("sinfo", "--noheader", "--format=%T") == "idle")
        try:
            yield slurm
        finally:  # a job's processes are not the daemons' children
            slurm("scancel", "--partition=all")
            wait_until(lambda: not slurm("squeue", "--noheader"))
