"""The same accuracy tests for each way of learning a socket's owner."""

import json
import sys

import pytest

from tests.sensors import scenarios

# Debian 12's bcc is older than the headers of 6.12.
BACKENDS = {"6.1": ["fentry", "bcc"], "6.12": ["tracepoints"]}


@pytest.fixture(scope="session")
def results(guest):
    command = [sys.executable, "-m", scenarios.__name__, "/run/data", *BACKENDS[guest.kernel]]
    return json.loads(guest.run(command, env={"TRAFFIC_SCALE": "10"}).stdout)


@pytest.mark.parametrize("name", scenarios.SCENARIOS)
def test_each_back_end_matches_the_link(results, name):
    for backend, found in results.items():
        print(f"\n{backend}", end="")
        scenarios.check(name, found[name])


@pytest.mark.parametrize("guest", ["6.1"], indirect=True)
def test_doctor_falls_back_on_bcc_where_there_is_no_btf(guest, results):
    hidden = 'mount -t tmpfs none /sys/kernel/btf; exec "$0" -m wanledger.cli doctor --data /run/data'
    said = guest.run(["unshare", "--mount", "sh", "-c", hidden, sys.executable]).stdout
    assert "bcc has compiled its headers" in said
    assert "ok    self-test" in said
    assert "off   nfs" in said
