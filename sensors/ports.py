"""Finds a device's ports by name in IF-MIB, and reads their counters."""

import difflib
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..core.errors import UnavailableError
from ..core.records import Counter
from ..core.text import printable

if TYPE_CHECKING:
    from .snmp import Agent

_UPTIME = "1.3.6.1.2.1.1.3.0"
_IF, _IFX = "1.3.6.1.2.1.2.2.1", "1.3.6.1.2.1.31.1.1.1"
_NAME, _DESCRIPTION = f"{_IFX}.1", f"{_IF}.2"
_STATUS, _SPEED, _MEGABITS, _OUT_DISCARDS = f"{_IF}.8", f"{_IF}.5", f"{_IFX}.15", f"{_IF}.19"
# The 64-bit column, then the 32-bit one.
_IN_OCTETS, _OUT_OCTETS = (f"{_IFX}.6", f"{_IF}.10"), (f"{_IFX}.10", f"{_IF}.16")
# Unicast, multicast and broadcast.
_IN_PACKETS, _OUT_PACKETS = (f"{_IFX}.7", f"{_IFX}.8", f"{_IFX}.9"), (f"{_IFX}.11", f"{_IFX}.12", f"{_IFX}.13")
_DOWN, _NOT_PRESENT, _LOWER_LAYER_DOWN = 2, 6, 7
# A missing port is looked for this seldom, since that walks two columns of the device.
_WALK_EVERY_SECONDS = 60


class PortError(UnavailableError):
    """One port cannot be read. The device's other ports are not affected."""


class _Octets(NamedTuple):
    column: str
    bits: Literal[32, 64]


class _Place(NamedTuple):
    """Where a port is, and the column and text that show that it still is."""

    if_index: int
    label: tuple[str, str] | None
    incoming: _Octets
    outgoing: _Octets


class Ports:
    def __init__(self, device: str, agent: "Agent") -> None:
        self._device = device
        self._agent = agent
        self._places: dict[str, _Place] = {}
        self._labels: dict[str, dict[int, str]] = {}
        self._walked_at = 0.0

    def read(self, interface: str) -> Counter:
        for _ in range(2):
            if interface not in self._places:
                self._places[interface] = self._find(interface)
            if reading := self._read_at(interface, self._places[interface]):
                return reading
            del self._places[interface]
            self._labels = {}
        raise PortError(f'port "{interface}" is listed, but does not answer with its name and counters')

    def _read_at(self, interface: str, place: _Place) -> Counter | None:
        """The reading, or None if the port is no longer at that place."""
        octets = place.incoming.column, place.outgoing.column
        columns = [*octets, *_IN_PACKETS, *_OUT_PACKETS, _STATUS, _SPEED, _MEGABITS, _OUT_DISCARDS]
        oids = {column: f"{column}.{place.if_index}" for column in [*columns, *(place.label or ())[:1]]}
        values = self._agent.get([_UPTIME, *oids.values()])
        now = datetime.now(UTC)
        if place.label and _text(values.get(oids[place.label[0]])) != place.label[1]:
            return None
        numbers = {column: _number(values.get(oids[column])) for column in columns}
        if all(numbers[column] is None for column in octets):
            return None
        ticks = _number(values.get(_UPTIME))
        return Counter(
            device=self._device,
            interface=interface,
            time=now,
            in_octets=numbers[place.incoming.column],
            out_octets=numbers[place.outgoing.column],
            in_bits=place.incoming.bits,
            out_bits=place.outgoing.bits,
            uptime=None if ticks is None else ticks / 100,
            speed=_speed(numbers),
            in_packets=_packets([numbers[column] for column in _IN_PACKETS]),
            out_packets=_packets([numbers[column] for column in _OUT_PACKETS]),
            out_discards=numbers[_OUT_DISCARDS],
        )

    def _find(self, interface: str) -> _Place:
        if interface.startswith("#") and interface[1:].isdecimal() and int(interface[1:]) < 2**31:
            index, label = int(interface[1:]), None
        else:
            index, column = self._look_up(interface)
            label = column, interface
        present = self._agent.get([f"{column}.{index}" for column in (*_IN_OCTETS, *_OUT_OCTETS)])
        counted = {oid.rpartition(".")[0] for oid, value in present.items() if _number(value) is not None}
        if not counted:
            raise PortError(f'port "{interface}" has no octet counters')

        def widest(wide: str, narrow: str) -> _Octets:
            column = wide if wide in counted else narrow
            return _Octets(column, 64 if column in counted and self._agent.is_counter64(f"{column}.{index}") else 32)

        return _Place(index, label, widest(*_IN_OCTETS), widest(*_OUT_OCTETS))

    def _look_up(self, interface: str) -> tuple[int, str]:
        if not self._labels or time.monotonic() - self._walked_at > _WALK_EVERY_SECONDS:
            self._labels = {
                column: {index: _text(value) for index, value in self._agent.column(column).items()}
                for column in (_NAME, _DESCRIPTION)
            }
            self._walked_at = time.monotonic()
        for column, labels in self._labels.items():
            found = [index for index, label in labels.items() if label == interface]
            if len(found) > 1:
                choices = " or ".join(f'"#{i}" ({printable(self._labels[_DESCRIPTION].get(i, ""))})' for i in found)
                raise PortError(f'{len(found)} ports are named "{interface}": choose by ifIndex, as {choices}')
            if found:
                return found[0], column
        known = {label.lower(): label for labels in self._labels.values() for label in labels.values() if label}
        if not known:
            raise PortError("the device lists no ports: let the community read IF-MIB")
        nearest = difflib.get_close_matches(interface.lower(), known, n=3, cutoff=0)
        raise PortError(f'no port "{interface}" (nearest: {", ".join(printable(known[name]) for name in nearest)})')


def _text(value: object) -> str:
    # Some agents send the zero that ends a C string.
    return value.rstrip(b"\0").decode(errors="backslashreplace").strip() if isinstance(value, bytes) else ""


def _number(value: object) -> int | None:
    return value if isinstance(value, int) and value >= 0 else None


def _speed(numbers: dict[str, int | None]) -> int | None:
    if numbers[_STATUS] in (_DOWN, _NOT_PRESENT, _LOWER_LAYER_DOWN):
        return 0
    if megabits := numbers[_MEGABITS]:
        return megabits * 10**6
    # ifSpeed stops at its largest value, and a port that is up reports 0 when it does not know.
    return None if numbers[_SPEED] in (0, 2**32 - 1) else numbers[_SPEED]


def _packets(kinds: list[int | None]) -> int | None:
    return None if kinds[0] is None else sum(count or 0 for count in kinds) % 2**64
