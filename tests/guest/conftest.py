import pytest

from tests.support.needs import needed
from wanledger.lab.guest import Guest
from wanledger.lab.kernels import KERNELS


@pytest.fixture(scope="session", params=KERNELS)
def guest(request, tmp_path_factory):
    """One boot of each kernel for all tests. `-k 6.12` picks that one, and `-k 'not 6.12'` the other."""
    with needed():
        guest = Guest(request.param, tmp_path_factory.mktemp("guest"))
    with guest:
        yield guest
