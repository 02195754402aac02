import os
import sys
import time

import pytest

from wanledger.core.errors import WanledgerError
from wanledger.lab.network import check_machine
from wanledger.sensors.requirements import check_host

WANLEDGER = [sys.executable, "-c", "from wanledger.cli.main import main; main()"]


def need_lab():
    try:
        check_machine()
        check_host()
    except WanledgerError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result
