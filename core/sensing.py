"""The configuration of the host sensor and of the switch pollers."""

from typing import Literal

from .settings import Settings
from .units import Duration


class SensorSettings(Settings, frozen=True):
    host: str = ""
    cluster: str = ""


class Snmp(Settings, frozen=True):
    address: str
    version: Literal["2c"] = "2c"
    community_env: str = ""
    community_file: str = ""


class Device(Settings, frozen=True):
    snmp: Snmp | None = None
    interval: Duration | None = None
