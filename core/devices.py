"""The configuration of the switches that are read. `docs/switches.md` is the reference."""

import re
from typing import Literal

from .settings import Settings
from .units import Duration

_ADDRESS = re.compile(r"\[(?P<v6>[0-9A-Fa-f:.]+)\](?::(?P<port6>\d{1,5}))?|(?P<host>[\w.-]+)(?::(?P<port>\d{1,5}))?")
_SNMP_PORT = 161


class Snmp(Settings, frozen=True):
    address: str
    version: Literal["2c"] = "2c"
    community_env: str = ""
    community_file: str = ""
    timeout: Duration = Duration(2)

    def __post_init__(self) -> None:
        if not 1 <= self.endpoint[1] <= 65535:
            raise ValueError("address: the port must be from 1 to 65535")
        if not 0 < self.timeout <= 60:
            raise ValueError("timeout: must be more than 0s, and at most 60s")

    @property
    def endpoint(self) -> tuple[str, int]:
        if not (match := _ADDRESS.fullmatch(self.address)):
            raise ValueError('address: write it like "edge1", "10.2.0.1:161" or "[fd00::1]:161"')
        return match["v6"] or match["host"], int(match["port6"] or match["port"] or _SNMP_PORT)


class Device(Settings, frozen=True):
    snmp: Snmp | None = None
    interval: Duration | None = None
    refresh: Duration = Duration(5)

    def __post_init__(self) -> None:
        if self.interval is not None and self.interval < 0.1:
            raise ValueError("interval: must be at least 100ms")
