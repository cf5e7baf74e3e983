"""A real one-node Slurm, in a network namespace that holds loopback alone."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.cli import wait_until

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "unshare", "nsenter", "ip")
CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
KillWait=3
MailProg=/bin/true
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=lab Nodes=localhost Default=YES State=UP
"""


def missing():
    absent = [name for name in PROGRAMS if not shutil.which(name)]
    return ", ".join(absent) or ("" if os.geteuid() == 0 else "root")


@contextmanager
def cluster():
    """Yields a function that runs a command on the cluster's node and returns its output."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tracker-slurm-")))
        folder.chmod(0o755)
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
        (folder / "munge.key").write_bytes(os.urandom(64))
        (folder / "munge.key").chmod(0o600)
        environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}

        def daemon(*command):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            process = stack.enter_context(subprocess.Popen(command, env=environment, **quiet))
            stack.callback(process.terminate)
            return process

        holder = daemon("unshare", "--net", "--uts", "sleep", "3600")
        own = os.readlink("/proc/self/ns/net")
        wait_until(lambda: os.readlink(f"/proc/{holder.pid}/ns/net") != own)
        inside = ("nsenter", f"--target={holder.pid}", "--net", "--uts")

        def run(*command, **options):
            words = [*inside, *map(str, command)]
            return subprocess.check_output(words, env=environment, text=True, **options)

        run("ip", "link", "set", "lo", "up")
        run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # Slurm resolves nothing with one
        run("hostname", "localhost")
        files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
        daemon(
            *inside,
            "munged",
            "-F",
            "--force",
            *(f"--{k}={folder}/munge.{v}" for k, v in files.items()),
        )
        wait_until((folder / "munge.socket").exists)
        daemon(*inside, "slurmctld", "-D")
        daemon(*inside, "slurmd", "-D", "-N", "localhost")
        wait_until(lambda: run("sinfo", "--noheader", "--format=%t").strip() == "idle")
        try:
            yield run
        finally:
            run("scancel", "--user=root")
            wait_until(lambda: not run("squeue", "--noheader"))
