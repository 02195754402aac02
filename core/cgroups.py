"""Where the cgroup v2 tree is, which the sensor watches and the lab adds to."""

import re
from pathlib import Path


def cgroup_mounts(controller: str = "") -> list[Path]:
    """Usually /sys/fs/cgroup, or /sys/fs/cgroup/unified beside the older trees. Or the v1 tree of a controller."""
    lines = Path("/proc/self/mounts").read_text(errors="surrogateescape").splitlines()
    kind = "cgroup" if controller else "cgroup2"
    mounts = (line.split(" ") for line in lines)
    places = [fields[1] for fields in mounts if fields[2] == kind and controller in ("", *fields[3].split(","))]
    return [Path(re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), place)) for place in places]
