"""The host sensor: attaches the probes, and publishes a report for each window."""

import errno
import logging
import threading
from contextlib import closing
from pathlib import Path

from ..core import health
from ..core.config import Config
from ..core.errors import WanledgerError
from ..core.publisher import Publisher
from . import metrics
from .addresses import own_addresses
from .libbpf import BpfError
from .probes import Drained, SocketProbes
from .reports import reports_of
from .selftest import NotRunError, self_test
from .windows import Clock, closing_windows

log = logging.getLogger(__name__)

_PART = "sensor"


def run_sensor(config: Config, cgroup: Path, publisher: Publisher, stop: threading.Event, clock: Clock) -> None:
    """Returns after `stop` is set and the open window is published."""
    health.starting(_PART)
    with closing(_attach(config, cgroup)) as probes:
        try:
            self_test(probes, cgroup, config.sensor.workflow_variables)
            metrics.SELF_TEST.set(1)
        except NotRunError as reason:
            log.warning("the self-test was not run", extra={"reason": reason})
        for hook in probes.hooks:
            metrics.HOOK_ATTACHED.labels(hook).set(1)
        health.succeeded(_PART)
        log.info("watching", extra={"cgroup": cgroup, "window_seconds": config.window_seconds})
        for window in closing_windows(config.window_seconds, stop, clock):
            drained = probes.drain()
            publisher.publish(reports_of(config, window, drained, own_addresses(), probes.hooks))
            _measure(drained, config.sensor.max_flows)
            # Or a busy window's flows would stay in memory beside the next one's.
            del drained
            health.succeeded(_PART)


def _attach(config: Config, cgroup: Path) -> SocketProbes:
    try:
        return SocketProbes(cgroup, config.sensor)
    except BpfError as error:
        if error.errno != errno.EPERM:
            raise
        raise WanledgerError(
            "the kernel refuses BPF although the sensor has the capabilities: run it outside any user namespace, "
            f"and let seccomp, SELinux and lockdown allow bpf(). It said: {error}"
        ) from None
    except OSError as error:
        raise WanledgerError(f"cannot watch {cgroup}: {error.strerror}") from None


def _measure(drained: Drained, max_flows: int) -> None:
    metrics.BYTES.labels("sent").inc(sum(flow.sent_bytes for flow in drained.flows))
    metrics.BYTES.labels("received").inc(sum(flow.received_bytes for flow in drained.flows))
    metrics.LOST_BYTES.inc(drained.lost_bytes)
    metrics.FLOWS.set(len(drained.flows))
    metrics.MAP_FILL.set(drained.rows / max_flows)
    if drained.lost_bytes:
        log.warning("bytes are in no flow: raise sensor.max_flows", extra={"lost_bytes": drained.lost_bytes})
