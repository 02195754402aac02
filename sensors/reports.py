"""Turns what the probes counted in a window into reports."""

import os
import socket
from datetime import UTC, datetime

from ..core.config import Config
from ..core.records import MAX_ROWS, Report
from .probes import Drained
from .windows import Window

# With the longest names, all of them escaped, this many flows still fit in a record.
FLOWS_A_REPORT = 20_000


def reports_of(
    config: Config, window: Window, drained: Drained, addresses: list[str], hooks: list[str]
) -> list[Report]:
    """One report, or for many flows several, which add up since each has a `run` of its own."""
    host = config.sensor.host or os.fsencode(socket.gethostname()).decode(errors="backslashreplace") or "unnamed"
    reports = []
    for part, first in enumerate(range(0, len(drained.flows) or 1, FLOWS_A_REPORT)):
        flows = drained.flows[first : first + FLOWS_A_REPORT]
        listed = [*addresses[: MAX_ROWS - FLOWS_A_REPORT], *(flow.local for flow in flows)]
        reports.append(
            Report(
                host=host,
                window_start=datetime.fromtimestamp(window.start, UTC),
                run=f"{window.run}.{part}" if part else window.run,
                cluster=config.sensor.cluster,
                window_seconds=config.window_seconds,
                observed_seconds=0 if part else round(window.observed_seconds, 3),
                lost_bytes=0 if part else drained.lost_bytes,
                addresses=list(dict.fromkeys(listed)),
                sensors=["socket"],
                hooks=hooks,
                flows=flows,
            )
        )
    return reports
