"""Asks one device for values by SNMP v2c."""

import select
import socket
from collections.abc import Callable, Sequence
from typing import TypeVar

from gufo.snmp import SnmpError, SnmpVersion, ValueType
from gufo.snmp._fast import SnmpV2cClientSocket
from gufo.snmp.sync import SnmpSession
from gufo.snmp.utils import format_sock_addr

from ..core.devices import Snmp
from ..core.errors import UnavailableError, UsageError
from ..core.secrets import read_secret

T = TypeVar("T")

_TRIES = 2
_COUNTER64_TAG = 0x46
_CONSTRUCTED = 0x20
_MAX_COLUMN_ROWS = 100_000


class Agent:
    """Every failure is an `UnavailableError` that names its cause."""

    def __init__(self, device: str, settings: Snmp) -> None:
        key = f"devices.{device}.snmp.community"
        community = read_secret(key, settings.community_env, settings.community_file)
        if community is None:
            raise UsageError(f"{key}_env: missing (or give community_file)")
        self._community = community
        self._settings = settings
        self._session: SnmpSession | None = None

    def get(self, oids: Sequence[str]) -> dict[str, ValueType]:
        """The values of those of the objects that the device has."""
        return self._ask(lambda: self._connected().get_many(oids))

    def column(self, oid: str) -> dict[int, ValueType]:
        """A column of a table that has one index."""
        return self._ask(lambda: self._walk(oid))

    def is_counter64(self, oid: str) -> bool:
        """Whether the value is typed Counter64: some devices put a Counter32 in a 64-bit column."""
        return self._ask(lambda: _last_tag(self._raw_answer(oid))) == _COUNTER64_TAG

    def _walk(self, oid: str) -> dict[int, ValueType]:
        rows = {}
        # A faulty agent may go round for ever.
        for _, (name, value) in zip(range(_MAX_COLUMN_ROWS), self._connected().getbulk(oid), strict=False):
            rows[int(name.rpartition(".")[2])] = value
        return rows

    def _raw_answer(self, oid: str) -> bytes:
        """gufo_snmp gives every number as a plain int, so the type has to be read from the datagram."""
        client = SnmpV2cClientSocket(format_sock_addr(*self._resolve()), self._community, 0, 0, 0, 0)
        client.send_get(oid)
        with socket.socket(fileno=socket.dup(client.get_fd())) as same:
            arrival = select.poll()
            arrival.register(same, select.POLLIN)
            if not arrival.poll(self._settings.timeout * 1000):
                raise TimeoutError
            answer = same.recv(65535, socket.MSG_PEEK)
        client.recv_get()
        return answer

    def _resolve(self) -> tuple[str, int]:
        host, port = self._settings.endpoint
        return str(socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0][4][0]), port

    def _connected(self) -> SnmpSession:
        if self._session is None:
            self._session = SnmpSession(
                *self._resolve(), community=self._community, version=SnmpVersion.v2c, timeout=self._settings.timeout
            )
        return self._session

    def _ask(self, question: Callable[[], T]) -> T:
        address = self._settings.address
        for _ in range(_TRIES):
            try:
                return question()
            except (TimeoutError, BlockingIOError):
                # The next try looks the name up again, and cannot take a late answer for its own.
                self._session = None
            except (OSError, UnicodeError) as error:
                self._session = None
                raise UnavailableError(f"cannot reach {address}: {getattr(error, 'strerror', 0) or error}") from None
            except (SnmpError, RuntimeError, ValueError) as error:
                raise UnavailableError(f"{address} gave an answer that cannot be read: {error}") from None
        raise UnavailableError(
            f"{address} timed out ({_TRIES} tries of {self._settings.timeout:g}s): check the address, "
            "and the community, since a device does not answer a wrong one"
        )


def _last_tag(message: bytes) -> int:
    """The BER tag of the last value in a well-formed message."""
    tag = position = 0
    while position + 1 < len(message):
        tag, length = message[position : position + 2]
        position += 2
        if length & 0x80:
            digits = length & 0x7F
            length = int.from_bytes(message[position : position + digits])
            position += digits
        if not tag & _CONSTRUCTED:
            position += length
    return tag
