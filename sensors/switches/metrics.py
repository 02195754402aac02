"""The Prometheus metrics of the pollers. `docs/switches.md` lists them."""

from prometheus_client import Counter

READINGS = Counter("wanledger_poll_readings_total", "Counter records published", ["device"])
POLL_FAILURES = Counter("wanledger_poll_failures_total", "Polls that missed at least one port", ["device"])
