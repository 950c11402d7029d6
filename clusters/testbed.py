#!/usr/bin/env python3
"""A small cluster on one Linux machine, made of namespaces: four hosts and a real Slurm.

    testbed.py run [COMMAND...]    run the command, or a shell, on the host `login`

Inside it:

    testbed on HOST COMMAND...     run a command on node1, node2 or node3
    testbed crash HOST             end all that runs there; the host comes back empty
    testbed unplug HOST            cut it off from the network
    testbed plug HOST              connect it again

Each host has its own address, processes, mounts and /run/scratch, and sees the machine's files.
Its interface `cable:1` has a second address, in 192.168.98.0/24.
node1 and node2 are Slurm nodes with 2 make-believe GPUs and 4 CPUs, or TESTBED_CPUS. A job in the
partition `urgent` pre-empts the others. No route leads out, and everything ends with the command.

It needs root, and the Debian packages iproute2, munge, slurm-client, slurmctld and slurmd.
"""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

ADDRESSES = {f"node{number}": f"192.168.99.{number}" for number in (1, 2, 3)}
LOGIN_ADDRESS = "192.168.99.100"
SLURM_NODES = ("node1", "node2")
CPUS = int(os.environ.get("TESTBED_CPUS", "4"))
STATE = Path("/run/testbed")
SCRATCH = Path("/run/scratch")  # short, because Ray's sockets lie deep below it
OWN_NAMESPACES = ["unshare", "--uts", "--pid", "--mount-proc", "--kill-child"]

SLURM_CONF = f"""
ClusterName=parbo
SlurmctldHost=login
SlurmctldLogFile={STATE}/slurmctld.log
SlurmdLogFile={STATE}/slurmd-%n.log
SlurmdPidFile={STATE}/slurmd-%n.pid
SlurmdSpoolDir={STATE}/spool-%n
StateSaveLocation={STATE}
# A requeued job waits this long, rather than two minutes.
AuthInfo=cred_expire=8
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
SlurmdParameters=config_overrides
ReturnToService=2
DefMemPerCPU=1500
GresTypes=gpu,shard
NodeName={",".join(SLURM_NODES)} CPUs={CPUS} RealMemory={1500 * CPUS} Gres=gpu:2,shard:8
PartitionName=batch Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


def call(*commands: str) -> None:
    for command in commands:
        subprocess.run(command.split(), check=True)


def start(*command: str) -> None:
    nothing = subprocess.DEVNULL
    subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing, start_new_session=True)


def wait_for(what: str, is_ready) -> None:
    deadline = time.monotonic() + 120
    while not is_ready():
        if time.monotonic() > deadline:
            logs = "".join(log.read_text()[-1000:] for log in STATE.glob("*.log"))
            sys.exit(f"{logs}testbed: gave up waiting for {what}")
        time.sleep(0.1)


def first_process(host: str) -> int:
    """The id, as `login` counts, of the process that holds the host's namespaces."""
    return int((STATE / f"{host}.pid").read_text())


def on(host: str, *command: str) -> list[str]:
    enter = ["nsenter", "--all", f"--target={first_process(host)}", f"--wdns={Path.cwd()}"]
    return [*enter, "env", f"TMPDIR={SCRATCH}", *command]


def boot(host: str) -> None:
    # The loop reaps orphans, as the first process of a host must.
    script = f"hostname {host}; mount -t tmpfs scratch {SCRATCH}; echo; while sleep 1d; do :; done"
    holder = subprocess.Popen(
        ["nsenter", f"--net=/run/netns/{host}", *OWN_NAMESPACES, "bash", "-c", script],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    holder.stdout.readline()
    shutil.copyfile(f"/proc/{holder.pid}/task/{holder.pid}/children", STATE / f"{host}.pid")
    if host in SLURM_NODES:
        start(*on(host, "slurmd", "-D"))


def crash(host: str) -> None:
    pid = first_process(host)
    os.kill(pid, 9)  # the kernel ends the host's other processes with it
    wait_for(f"{host} to go down", lambda: not Path(f"/proc/{pid}").exists())
    boot(host)


def make_network() -> None:
    socket.sethostname("login")
    names = {"localhost": "127.0.0.1", "login": LOGIN_ADDRESS, **ADDRESSES}
    (STATE / "hosts").write_text("".join(f"{ip} {name}\n" for name, ip in names.items()))
    call(
        f"mount --bind {STATE}/hosts /etc/hosts",
        "ip link set lo up",
        "ip link add switch up type bridge",
        f"ip address add {LOGIN_ADDRESS}/24 dev switch",
    )
    for host, address in ADDRESSES.items():
        second_address = address.replace(".99.", ".98.")
        call(
            f"ip netns add {host}",
            f"ip link add {host} up master switch type veth peer name cable netns {host}",
            f"ip -netns {host} address add {address}/24 dev cable",
            f"ip -netns {host} address add {second_address}/24 dev cable label cable:1",
            f"ip -netns {host} link set cable up",
            f"ip -netns {host} link set lo up",
        )


def start_slurm_controller() -> None:
    (STATE / "slurm.conf").write_text(SLURM_CONF)
    (STATE / "gres.conf").write_text(f"Name=gpu File={STATE}/gpu[0-1]\nName=shard Count=8\n")
    call(
        f"mknod {STATE}/gpu0 c 1 3",
        f"mknod {STATE}/gpu1 c 1 5",
        "mkdir /run/munge",
        f"mungekey --create --keyfile={STATE}/key",
        f"munged --force --key-file={STATE}/key --log-file={STATE}/munge --seed-file={STATE}/seed",
    )
    start("slurmctld", "-D")


def slurm_is_up() -> bool:
    idle = subprocess.getoutput("sinfo --noheader --partition=batch --states=idle --format=%D")
    return idle == str(len(SLURM_NODES))


def inside(command: list[str]) -> None:
    call("mount -t tmpfs -o mode=755 run /run", f"mkdir -p {STATE}/bin {SCRATCH}")
    (STATE / "bin/testbed").symlink_to(Path(__file__).resolve())
    os.environ["PATH"] = f"{STATE}/bin:{os.environ['PATH']}"
    os.environ["SLURM_CONF"] = f"{STATE}/slurm.conf"
    os.environ["RAY_TMPDIR"] = str(SCRATCH)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    make_network()
    start_slurm_controller()
    for host in ADDRESSES:
        boot(host)
    wait_for("Slurm's nodes", slurm_is_up)
    # Under a shell, which reaps orphans.
    os.execvp("bash", ["bash", "-c", '"$@"; exit', "testbed", *command])


def main() -> None:
    match sys.argv[1:]:
        case ["run", *command]:
            needed = ("ip", "munged", "sbatch", "slurmctld", "slurmd")
            if os.geteuid() != 0 or not all(map(shutil.which, needed)):
                sys.exit(f"testbed: {__doc__.splitlines()[-1]}")
            again = [sys.executable, __file__, "inside", *(command or ["bash"])]
            os.execvp("unshare", [*OWN_NAMESPACES, "--net", *again])
        case ["inside", *command] if os.getpid() == 1:
            inside(command)
        case ["on", host, *command] if host in ADDRESSES and command and STATE.exists():
            os.execvp("nsenter", on(host, *command))
        case ["crash", host] if host in ADDRESSES and STATE.exists():
            crash(host)
        case ["unplug" | "plug" as verb, host] if host in ADDRESSES and STATE.exists():
            call(f"ip link set {host} {'master switch' if verb == 'plug' else 'nomaster'}")
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
