"""All of a device's ports with their rates, to help write the configuration."""

from typing import NamedTuple

from ...core.records import Counter


class Surveyed(NamedTuple):
    interface: str
    description: str
    speed: int | None
    bits: str
    # Bits a second.
    in_rate: float | None
    out_rate: float | None


def surveyed(first: list[Counter], second: list[Counter], descriptions: dict[str, str]) -> list[Surveyed]:
    """From two rounds of readings, in which a port's directions may be apart."""
    found = {way: [_by_port(readings, way) for readings in (first, second)] for way in ("in", "out")}
    rows = []
    for interface, reading in {reading.interface: reading for reading in second}.items():
        rates, widths = [], []
        for way, (before, after) in found.items():
            rates.append(_rate(before.get(interface), after.get(interface), way))
            widths += [str(getattr(after[interface], f"{way}_bits"))] if interface in after else []
        bits = "/".join(dict.fromkeys(widths))
        rows.append(Surveyed(interface, descriptions.get(interface, ""), reading.speed, bits, rates[0], rates[1]))
    return rows


def _by_port(readings: list[Counter], way: str) -> dict[str, Counter]:
    return {reading.interface: reading for reading in readings if getattr(reading, f"{way}_octets") is not None}


def _rate(before: Counter | None, after: Counter | None, way: str) -> float | None:
    if not before or not after or after.time <= before.time:
        return None
    growth: int = getattr(after, f"{way}_octets") - getattr(before, f"{way}_octets")
    if getattr(after, f"{way}_bits") == 32:
        growth %= 2**32
    return growth * 8 / (after.time - before.time).total_seconds() if growth >= 0 else None
