"""What the sensor needs of its host, and how to get what is missing."""

import platform
import sys
from pathlib import Path

from ..core.cgroups import cgroup_mounts
from ..core.errors import UsageError, WanledgerError
from .libbpf import library

_KERNEL_TYPES = Path("/sys/kernel/btf/vmlinux")
_CAPABILITIES = {"CAP_BPF": 39, "CAP_PERFMON": 38, "CAP_NET_ADMIN": 12}
_CAP_SYS_ADMIN = 21
_NEWEST_HOOK = b"btf_trace_sock_send_length\0"


def check_host() -> None:
    if sys.platform != "linux":
        raise WanledgerError("the sensor runs only on Linux, 6.3 or later")
    check_privileges()
    check_kernel(_KERNEL_TYPES)
    library()


def check_privileges() -> None:
    status = dict(line.split(b":", 1) for line in Path("/proc/self/status").read_bytes().splitlines())
    held = int(status[b"CapEff"], 16)
    missing = [name for name, bit in _CAPABILITIES.items() if not held >> bit & 1]
    if missing and not held >> _CAP_SYS_ADMIN & 1:
        raise WanledgerError(
            f"the sensor lacks {', '.join(missing)}: run it as root, or grant that "
            "(AmbientCapabilities= in a systemd unit, --cap-add for a container)"
        )


def check_kernel(types: Path) -> None:
    """Goes by the kernel's description of itself and not by its version, since vendors backport."""
    try:
        has_hooks = _NEWEST_HOOK in types.read_bytes()
    except OSError as error:
        raise WanledgerError(
            f"cannot read the kernel's BTF at {types} ({error.strerror}): "
            "use a kernel built with CONFIG_DEBUG_INFO_BTF=y, and mount /sys in a container"
        ) from None
    if not has_hooks:
        raise WanledgerError(
            f"Linux {platform.release()} lacks the tracepoint sock_send_length: the sensor needs Linux 6.3 or later "
            "(on Debian 12, install linux-image-6.12-amd64; on Ubuntu 22.04, linux-generic-hwe-22.04)"
        )


def watched_cgroup(chosen: Path | None) -> Path:
    """The chosen cgroup, or else the root of the tree."""
    mounts = cgroup_mounts() if sys.platform == "linux" else []
    if chosen is None:
        if not mounts:
            raise WanledgerError("cgroup v2 is not mounted: run `mount -t cgroup2 none DIR`, on any empty folder")
        return mounts[0]
    try:
        device = chosen.stat().st_dev
    except OSError as error:
        raise UsageError(f"--cgroup {chosen}: {error.strerror}") from None
    if not chosen.is_dir() or all(mount.stat().st_dev != device for mount in mounts):
        where = f"they are under {mounts[0]}" if mounts else "none is mounted"
        raise UsageError(f"--cgroup {chosen}: not a folder of cgroup v2 ({where})")
    return chosen
