"""What the names of ports tell."""

import difflib
import re
from collections.abc import Iterable

from ...core.config import Link
from ...core.text import printable

_BUNDLE = re.compile(r"(po|port-?channel|ae|bond|bundle-ether|be|eth-trunk|lag|bridge-aggregation|trk)[- ]?\d+", re.I)


def no_such_port(interface: str, known: Iterable[str]) -> str:
    spelled = {name.lower(): name for name in known if name}
    nearest = difflib.get_close_matches(interface.lower(), spelled, n=3, cutoff=0)
    return f'no port "{interface}" (nearest: {", ".join(printable(spelled[name]) for name in nearest)})'


def maybe_doubled(link: Link) -> list[str]:
    """A warning for each port that is named like a port-channel, and listed beside a plain one of its device."""
    plain = {port.device for port in link.ports if not _BUNDLE.fullmatch(port.interface)}
    return [
        f'"{port.interface}" of {port.device} looks like a port-channel: its members, if listed too, count twice'
        for port in link.ports
        if _BUNDLE.fullmatch(port.interface) and port.device in plain
    ]
