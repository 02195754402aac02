"""The socket sensor's BPF programs: attaches them, and drains what they have counted."""

import functools
import os
import secrets
import socket
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..core.records import Flow
from ..core.sensing import MAX_VARIABLE_NAME, MAX_VARIABLES, SensorSettings
from .libbpf import Object
from .users import user_name

_OBJECT = Path(__file__).parent / "bpf" / "socket.bpf.o"
# Owners are known before any packet is counted.
_TRACING = ("on_exit", "on_fork", "on_exec", "on_send", "on_receive")
_COUNTING = ("on_egress", "on_ingress")

# The layouts of bpf/settings.h, bpf/owner.h and bpf/socket.bpf.c.
_SETTINGS = struct.Struct("<QQII")
_VARIABLE = struct.Struct(f"<{MAX_VARIABLE_NAME + 1}s{MAX_VARIABLE_NAME + 1}sQ")
_OWNER = struct.Struct("<Q16s128s")
_FLOW = struct.Struct("<Q16s16sHBB")
_FLOW_ON_CPU = struct.Struct(f"<{_FLOW.size}s4x")
_COUNTS = struct.Struct("<5Q")
_ONLY_ENTRY = bytes(4)
_SERVER = 2
_V4_PREFIX = bytes(10) + b"\xff\xff"


class Owner(NamedTuple):
    uid: int
    program: str
    workflow: str


class Drained(NamedTuple):
    flows: list[Flow]
    lost_bytes: int
    rows: int


class _Pair:
    """Two maps, of which the programs use one."""

    def __init__(self, programs: Object, name: str) -> None:
        self._slot = programs.map(name)
        self._used, self._spare = programs.map(f"{name}_0"), programs.map(f"{name}_1")

    def swap(self) -> None:
        """The kernel returns from this only when no program that saw the old map still runs, so nothing is lost."""
        self._used, self._spare = self._spare, self._used
        self._slot.set(_ONLY_ENTRY, self._used.fd.to_bytes(4, "little"))

    def take_spare(self) -> Iterator[tuple[bytes, bytes]]:
        return self._spare.take_all()


class SocketProbes:
    def __init__(self, cgroup: Path, settings: SensorSettings) -> None:
        self._variables = settings.workflow_variables
        self._seed = secrets.randbits(64)
        self._lost_before = 0
        self._owners_before: dict[int, Owner] = {}
        sizes = {f"{name}_{side}": settings.max_flows for name in ("flows", "owners") for side in (0, 1)}
        self._programs = programs = Object(_OBJECT, sizes)
        self._flows, self._owners = _Pair(programs, "flows"), _Pair(programs, "owners")
        cgroup_fd = os.open(cgroup, os.O_RDONLY | os.O_DIRECTORY)
        try:
            self._cgroup_id = os.fstat(cgroup_fd).st_ino
            self.count_on_loopback(0)
            self.hooks = [*map(programs.attach, _TRACING), programs.attach("on_create", cgroup_fd)]
            programs.iterate("name_older_processes")
            programs.iterate("find_older_sockets")
            self.hooks += [programs.attach(name, cgroup_fd) for name in _COUNTING]
        except BaseException:
            self.close()
            raise
        finally:
            os.close(cgroup_fd)

    def count_on_loopback(self, port: int) -> None:
        """Counts loopback traffic with this remote port, for the self-test; with none if it is 0."""
        prefixes = [f"{name}=".encode() for name in self._variables]
        variables = b"".join(_VARIABLE.pack(prefix, b"\xff" * len(prefix), len(prefix)) for prefix in prefixes)
        fixed = _SETTINGS.pack(self._cgroup_id, self._seed, port, len(prefixes))
        self._programs.map("settings").set(_ONLY_ENTRY, fixed + variables.ljust(MAX_VARIABLES * _VARIABLE.size, b"\0"))

    def drain(self) -> Drained:
        """All that was counted since the last drain."""
        self._flows.swap()
        self._owners.swap()
        lost = int.from_bytes(self._programs.map("lost_bytes").get(_ONLY_ENTRY), "little")
        owners = dict(self._take_owners())
        # A row that was opened between the two swaps has its owner in the drain before its own.
        flows, rows = self._take_flows(self._owners_before | owners)
        drained = Drained(flows, lost - self._lost_before, rows)
        self._lost_before, self._owners_before = lost, owners
        return drained

    def close(self) -> None:
        self._programs.close()

    def _take_owners(self) -> Iterator[tuple[int, Owner]]:
        for keys, values in self._owners.take_spare():
            for digest, (uid, *names) in zip(memoryview(keys).cast("Q"), _OWNER.iter_unpack(values), strict=True):
                yield digest, Owner(uid, *map(_text, names))

    def _take_flows(self, owners: dict[int, Owner]) -> tuple[list[Flow], int]:
        flows: dict[bytes, Flow] = {}
        rows = 0
        for keys, values in self._flows.take_spare():
            for (key,), counts in zip(_FLOW_ON_CPU.iter_unpack(keys), _COUNTS.iter_unpack(values), strict=True):
                rows += 1
                if (flow := flows.get(key)) is None:
                    flow = flows[key] = _empty_flow(key, owners)
                flow.sent_bytes += counts[0]
                flow.sent_packets += counts[1]
                flow.received_bytes += counts[2]
                flow.received_packets += counts[3]
                flow.retransmitted_bytes += counts[4]
        return list(flows.values()), rows


def _empty_flow(key: bytes, owners: dict[int, Owner]) -> Flow:
    digest, local, remote, port, protocol, role = _FLOW.unpack(key)
    owner = owners[digest]
    return Flow(
        proto="tcp" if protocol == socket.IPPROTO_TCP else "udp",
        role="server" if role == _SERVER else "client",
        local=_address(local),
        remote=_address(remote),
        port=port,
        user=user_name(owner.uid),
        program=owner.program,
        workflow=owner.workflow,
    )


@functools.lru_cache(4096)
def _address(packed: bytes) -> str:
    if packed.startswith(_V4_PREFIX):
        return socket.inet_ntop(socket.AF_INET, packed[12:])
    return socket.inet_ntop(socket.AF_INET6, packed)


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="backslashreplace")
