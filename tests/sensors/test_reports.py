import msgspec

from wanledger.core.config import parse_config
from wanledger.core.records import MAX_COUNT, MAX_RECORD_BYTES, Flow, Report, encode
from wanledger.sensors.probes import Drained
from wanledger.sensors.reports import FLOWS_A_REPORT, reports_of
from wanledger.sensors.windows import Window


def test_the_largest_flows_are_split_into_valid_records_that_add_up():
    longest = "ffff:" * 7 + "ffff"
    counts = dict.fromkeys([name for name in Flow.__struct_fields__ if name.endswith(("bytes", "packets"))], MAX_COUNT)
    names = {"user": "u" * 255, "program": "\x01" * 15, "workflow": "\x01" * 127}
    flow = Flow(proto="tcp", role="client", local=longest, remote=longest, port=65535, **names, **counts)
    drained = Drained([flow] * (FLOWS_A_REPORT + 1), lost_bytes=7, rows=0)

    lines = [encode(r) for r in reports_of(parse_config("[sites]"), Window(60, "a", 59.5), drained, ["10.0.0.1"], [])]

    assert max(map(len, lines)) < MAX_RECORD_BYTES
    reports = [msgspec.json.decode(line, type=Report) for line in lines]
    assert [(r.run, len(r.flows), r.lost_bytes, r.observed_seconds) for r in reports] == [
        ("a", FLOWS_A_REPORT, 7, 59.5),
        ("a.1", 1, 0, 0),
    ]
    assert all(report.addresses == ["10.0.0.1", longest] for report in reports)
