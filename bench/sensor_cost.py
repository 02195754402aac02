"""What the sensor costs its host's traffic in the lab, beside no sensor and pmacctd. It needs root.

Both ends run on one CPU, so that a rate is the inverse of the CPU time spent, with no waking of an idle one in it.
The three take turns, many times, since a virtual machine's speed drifts.
"""

import ctypes
import os
import statistics
import subprocess
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, nullcontext
from pathlib import Path

from bench.measuring import judge, show
from tests.sensors.running import Sensor, bytes_of
from wanledger.lab.network import open_lab
from wanledger.sensors.libbpf import library

ROUNDS, SECONDS = 7, 1
LOADS = {"bulk": ("Gbit/s", 8e-9), "trips": ("thousand/s", 1e-3), "churn": ("thousand/s", 1e-3)}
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
    assert bytes_of(sensor.stop())[0] > 10**8, "it did not count the traffic"


@contextmanager
def pmacctd(host):
    (host.folder / "pmacct.conf").write_text(PMACCT.format(folder=host.folder))
    process = host.start(
        ["pmacctd", "-f", host.folder / "pmacct.conf"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    time.sleep(1)
    yield process.pid
    assert "10.2.0.7" in host.run(["pmacct", "-s", "-p", host.folder / "pmacct.pipe"]), "it did not count the traffic"
    os.killpg(process.pid, 9)
    process.wait()


def main():
    rates, user_cpu = defaultdict(list), defaultdict(list)
    with open_lab(1e9) as lab:
        # Within one site, where no shaper sets the pace.
        client, server = lab.add_host("ch234", "chi", 234), lab.add_host("ch7", "chi", 7)
        subprocess.run(["cc", "-O2", Path(__file__).with_name("load.c"), "-o", lab.folder / "load"], check=True)
        load = ["taskset", "-c", "0", lab.folder / "load"]
        server.start([*load, "serve"], stdout=subprocess.PIPE).stdout.readline()

        def run(kind):
            return float(client.run([*load, kind, server.address, SECONDS]))

        for _ in range(ROUNDS):
            for name, watching in (("none", lambda _: nullcontext()), ("ours", ours), ("pmacctd", pmacctd)):
                with watching(client) as pid:
                    for kind in LOADS:
                        before = cpu_seconds(pid) if pid else 0
                        rates[kind, name].append(run(kind))
                        user_cpu[kind, name].append(cpu_seconds(pid) - before if pid else 0)
        hooks = timed_hooks(client, run)
    for kind, (unit, scale) in LOADS.items():
        for name in ("none", "ours", "pmacctd"):
            show(f"{kind}, {name}", [rate * scale for rate in rates[kind, name]], unit)
        # The CPU time for each unit of work, beyond that with no sensor: in the kernel's path and in its own process.
        cost = {
            name: statistics.median(
                ((SECONDS + own) / rate) / (SECONDS / bare) - 1
                for rate, own, bare in zip(rates[kind, name], user_cpu[kind, name], rates[kind, "none"], strict=True)
            )
            for name in ("ours", "pmacctd")
        }
        print(f"  {kind}: ours adds {cost['ours']:.1%} CPU, and pmacctd {cost['pmacctd']:.1%}")
        if aim := {"bulk": 2, "trips": 5}.get(kind):
            judge(f"{kind}: percent that ours adds", 100 * cost["ours"], at_most=aim)
        judge(f"{kind}: ours over pmacctd's", cost["ours"] / cost["pmacctd"], at_most=1 / 3)
    for name, nanoseconds in sorted(hooks.items()):
        show(f"{name}, with the kernel's timing of it", [nanoseconds], "ns", 0)


def timed_hooks(client, run):
    """Round trips for the packets' hooks, churn for new sockets, and short processes for the rest."""
    spent = Counter()
    with ours(client) as pid:
        run("bulk")
        statistics_fd = library().bpf_enable_stats(0)
        for work, names in (
            (lambda: run("trips"), ("on_egress", "on_ingress", "on_send", "on_receive")),
            (lambda: run("churn"), ("on_create",)),
            (lambda: client.script("for n in $(seq 500); do /bin/true; done"), ("on_exec", "on_fork", "on_exit")),
        ):
            before = hook_times(pid)
            work()
            after = hook_times(pid)
            spent.update(
                {name: (after[name][0] - before[name][0]) / (after[name][1] - before[name][1]) for name in names}
            )
        os.close(statistics_fd)
    return spent
