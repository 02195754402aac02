"""Rule 4: all else that counts is booked to its own user. This ends the rules that need only a window's reports."""

import numpy as np
import pyarrow as pa

from ..core.config import Config
from ..core.sites import Sites
from .columns import ATTRIBUTION_KEYS, PAIR, add_up, ints, named, replace, same, times
from .identity import standing_reports
from .nfs import share_nfs
from .one_end import counted_flows
from .services import set_payload_aside

_TOTALS = ("bytes", "packets", "payload_bytes", "reports")


def book_reports(reports: pa.Table, sites: Sites, config: Config) -> tuple[pa.Table, pa.Table]:
    """The `attribution` and the `totals` of all the reports of some windows."""
    reports = standing_reports(reports)
    flows = set_payload_aside(share_nfs(counted_flows(reports, sites), reports, sites, config), config)
    flows = replace(
        flows,
        peer=flows["remote"],
        near=named(ints(flows["near"]), sites.names),
        far=named(ints(flows["far"]), sites.names),
        **{name: reports[name].take(flows["report"]) for name in ("window_start", "host", "cluster")},
    )
    legs = pa.concat_tables([_leg(flows, "sent", "near", "far"), _leg(flows, "received", "far", "near")])
    totals = pa.concat_tables([add_up(legs, (*PAIR, "service"), _TOTALS), _report_counts(reports)])
    return add_up(legs, ATTRIBUTION_KEYS, ("bytes", "packets")), totals


def _leg(flows: pa.Table, direction: str, src: str, dst: str) -> pa.Table:
    """One direction of each flow."""
    leg = replace(
        flows,
        src_site=flows[src],
        dst_site=flows[dst],
        bytes=flows[f"{direction}_bytes"],
        packets=flows[f"{direction}_packets"],
        payload_bytes=flows[f"{direction}_payload"],
        reports=np.zeros(len(flows), dtype=np.int64),
    )
    return leg.select([*ATTRIBUTION_KEYS, "service", *_TOTALS])


def _report_counts(reports: pa.Table) -> pa.Table:
    """A row with no sites for each window, so that a window of empty reports has totals too."""
    windows, counts = np.unique(ints(reports["window_start"]), return_counts=True)
    empty, zeros = same("", len(windows)), np.zeros(len(windows), dtype=np.int64)
    return pa.table([times(windows), empty, empty, empty, zeros, zeros, zeros, counts], [*PAIR, "service", *_TOTALS])
