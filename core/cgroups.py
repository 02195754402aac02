"""Where the cgroup v2 tree is, which the sensor watches and the lab adds to."""

import re
from pathlib import Path


def cgroup_mounts() -> list[Path]:
    """Usually /sys/fs/cgroup, or /sys/fs/cgroup/unified beside the older trees."""
    lines = Path("/proc/self/mounts").read_text(errors="surrogateescape").splitlines()
    places = [fields[1] for fields in (line.split(" ") for line in lines) if fields[2] == "cgroup2"]
    return [Path(re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), place)) for place in places]
