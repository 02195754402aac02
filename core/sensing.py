"""The configuration of the host sensor and of the switch pollers. `docs/sensor.md` is the reference."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from .settings import Settings
from .units import Duration

# The BPF program has room for this many names, of this length.
MAX_VARIABLES = 16
MAX_VARIABLE_NAME = 63

_ADDRESS = re.compile(r"\[(?P<v6>[0-9A-Fa-f:.]+)\](?::(?P<port6>\d{1,5}))?|(?P<host>[\w.-]+)(?::(?P<port>\d{1,5}))?")
_SNMP_PORT = 161


class SensorSettings(Settings, frozen=True):
    host: Annotated[str, Meta(max_length=255)] = ""
    cluster: Annotated[str, Meta(max_length=255)] = ""
    workflow_variables: tuple[str, ...] = (
        "WANLEDGER_WORKFLOW",
        "SLURM_JOB_NAME",
        "LSB_JOBNAME",
        "PBS_JOBNAME",
        "NOMAD_JOB_NAME",
        "JOB_NAME",
    )
    max_flows: Annotated[int, Meta(ge=16, le=2**24)] = 2**18

    def __post_init__(self) -> None:
        if not 1 <= len(self.workflow_variables) <= MAX_VARIABLES:
            raise ValueError(f"workflow_variables: list from 1 to {MAX_VARIABLES} names")
        for name in self.workflow_variables:
            if not re.fullmatch(rf"[\w.-]{{1,{MAX_VARIABLE_NAME}}}", name, re.ASCII):
                raise ValueError(
                    f'workflow_variables: "{name}" is not a name of up to {MAX_VARIABLE_NAME} letters, digits and _.-'
                )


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
