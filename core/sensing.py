"""The configuration of the host sensor. `docs/sensor.md` is the reference."""

import re
from typing import Annotated

from msgspec import Meta

from .settings import Settings

# The BPF program has room for this many names, of this length.
MAX_VARIABLES = 16
MAX_VARIABLE_NAME = 63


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
