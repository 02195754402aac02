"""What the sensor costs its host's traffic in the lab, beside no sensor and pmacctd. It needs root.

Both ends run on one CPU, so that a rate is the inverse of the CPU time spent, with no waking of an idle one in it.
The three take turns, many times, since a virtual machine's speed drifts.
"""

import ctypes
import os
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from bench.measuring import judge, show
from tests.sensors.running import Sensor, bytes_of
from wanledger.lab.network import open_lab
from wanledger.sensors.libbpf import library

ROUNDS, SECONDS = 7, 1
LOADS = {"bulk": ("Gbit/s", 8e-9), "trips": ("thousand/s", 1e-3), "churn": ("thousand/s", 1e-3)}
HOOKS = {
    "trips": ("on_egress", "on_ingress", "on_send", "on_receive"),
    "churn": ("on_create",),
    "processes": ("on_exec", "on_fork", "on_exit"),
}
PMACCT = """pcap_interface: eth0
promisc: false
plugins: memory
imt_path: {folder}/pmacct.pipe
aggregate: src_host, dst_host, dst_port, proto
plugin_buffer_size: 102400
plugin_pipe_size: 10240000
snaplen: 128
"""


def cpu_seconds(pid):
    """With all its threads and children."""
    tasks = list(Path(f"/proc/{pid}/task").iterdir())
    children = [child for task in tasks for child in (task / "children").read_text().split()]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9 + sum(
        map(cpu_seconds, children)
    )


def hook_times(pid):
    """For each of its BPF programs, the nanoseconds and the runs so far."""
    found = {}
    for file in Path(f"/proc/{pid}/fdinfo").iterdir():
        fields = dict(line.split(":\t", 1) for line in file.read_text().splitlines() if ":\t" in line)
        if "run_cnt" in fields:
            fd, info = library().bpf_prog_get_fd_by_id(int(fields["prog_id"])), ctypes.create_string_buffer(80)
            library().bpf_obj_get_info_by_fd(fd, info, ctypes.byref(ctypes.c_uint32(80)))
            os.close(fd)
            found[info.raw[64:].partition(b"\0")[0].decode()] = int(fields["run_time_ns"]), int(fields["run_cnt"])
    return found


@contextmanager
def ours(host):
    sensor = Sensor(host, 'window = "60s"')
    yield sensor.process.pid
    assert bytes_of(sensor.stop())[0] > 10**7, "it did not count the traffic"


@contextmanager
def pmacctd(host):
    (host.folder / "pmacct.conf").write_text(PMACCT.format(folder=host.folder))
    process = host.start(
        ["pmacctd", "-f", host.folder / "pmacct.conf"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    time.sleep(1)
    yield process.pid
    assert "10.1.0.7" in host.run(["pmacct", "-s", "-p", host.folder / "pmacct.pipe"]), "it did not count the traffic"
    os.killpg(process.pid, 9)
    process.wait()


def main():
    with open_lab(1e9) as lab:
        for router in lab.routers.values():
            # So that the CPU sets the pace.
            router.script("tc qdisc del dev wan0 root")
        client, far, near = (lab.add_host(*one) for one in (("ch234", "chi", 234), ("ny7", "ny", 7), ("ch7", "chi", 7)))
        subprocess.run(["cc", "-O2", Path(__file__).with_name("load.c"), "-o", lab.folder / "load"], check=True)
        load = ["taskset", "-c", "0", lab.folder / "load"]
        for server in (far, near):
            server.start([*load, "serve"], stdout=subprocess.PIPE).stdout.readline()

        def run(kind, server=far):
            return float(client.run([*load, kind, server.address, SECONDS]))

        compare(client, run)
        time_hooks(client, run, near)


def compare(client, run):
    rates, own_seconds = defaultdict(list), defaultdict(list)
    for _ in range(ROUNDS):
        for name, watching in (("none", lambda _: nullcontext()), ("ours", ours), ("pmacctd", pmacctd)):
            with watching(client) as pid:
                for kind in LOADS:
                    before = cpu_seconds(pid) if pid else 0
                    rates[kind, name].append(run(kind))
                    own_seconds[kind, name].append(cpu_seconds(pid) - before if pid else 0)
    for kind, (unit, scale) in LOADS.items():
        show(f"{kind} with no sensor", [rate * scale for rate in rates[kind, "none"]], unit)
        added = {}
        for name in ("ours", "pmacctd"):
            # The CPU time for each unit of work, in the traffic's path and in its own process, beyond that with none.
            rounds = zip(rates[kind, name], own_seconds[kind, name], rates[kind, "none"], strict=True)
            percents = [100 * ((SECONDS + own) / rate / (SECONDS / bare) - 1) for rate, own, bare in rounds]
            added[name] = show(f"{kind}: CPU that {name} adds", percents, "%", 1)
        if aim := {"bulk": 2, "trips": 5}.get(kind):
            judge(f"{kind}: percent that ours adds", added["ours"], at_most=aim)
        judge(f"{kind}: ours over pmacctd's", added["ours"] / added["pmacctd"], at_most=0.33)


def time_hooks(client, run, near):
    """By the kernel's own timing of each run, which has none of the drift, but adds its own cost."""
    with ours(client) as pid:
        timing = library().bpf_enable_stats(0)

        def spent(work):
            before = hook_times(pid)
            work()
            return {
                name: (ns - before[name][0], runs - before[name][1]) for name, (ns, runs) in hook_times(pid).items()
            }

        found = {kind: spent(partial(run, kind)) for kind in LOADS}
        found |= {f"{kind} within a site": spent(partial(run, kind, near)) for kind in LOADS}
        for kind, hooks in found.items():
            show(f"{kind}: time in the hooks", [sum(ns for ns, _ in hooks.values()) / 1e7 / SECONDS], "%", 1)
        found["processes"] = spent(lambda: client.script("for n in $(seq 500); do /bin/true; done"))
        os.close(timing)
    for kind, names in HOOKS.items():
        for name in names:
            show(name, [found[kind][name][0] / found[kind][name][1]], "ns", 0)
