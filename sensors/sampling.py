"""Priority sampling: bounds a report, keeps every heavy flow, and leaves every sum unbiased.

Each flow is ranked by its bytes over a random number in (0, 1]. The first k are kept, and with t the next rank each
gets the weight max(1, t / bytes). The flows with each site, in each role, are sampled apart and share the budget
evenly, so that local traffic cannot crowd out the WAN's.
"""

import random
from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter

from ..core.addresses import Prefixes
from ..core.config import Config
from ..core.records import Flow


class Sampler:
    """For one window. It holds at most twice the budget, beside the flows that are never sampled."""

    def __init__(self, config: Config, chance: random.Random | None = None) -> None:
        self._budget = config.sensor.budget
        self._chance = chance or random.Random()
        sites = [(network, name) for name, site in config.sites.items() for network in (*site.nat, *site.networks)]
        self._sites = Prefixes([*sites, *((network, "") for network in config.local_networks)])
        services = config.services.values()
        self._exact_ports = {*config.nfs.ports, *(port for service in services for port in service.ports)}
        self._exact_users = {user for service in services for user in service.users}
        self._exact: list[Flow] = []
        self._ranked: dict[object, list[tuple[float, Flow]]] = defaultdict(list)
        self._thresholds: dict[object, float] = defaultdict(float)
        self._room: dict[object, int] = {}
        self._held = 0

    def add(self, flows: Iterable[Flow]) -> None:
        for flow in flows:
            if not self._budget or flow.port in self._exact_ports or flow.user in self._exact_users:
                self._exact.append(flow)
                continue
            group = self._sites.match(flow.remote), flow.role
            rank = _size(flow) / (1 - self._chance.random())
            # A lower rank could no longer be kept, nor be the next.
            if rank > self._thresholds[group]:
                self._ranked[group].append((rank, flow))
                self._held += 1
                if self._held > 2 * max(self._budget, len(self._ranked)):
                    self._cut()

    def sample(self) -> list[Flow]:
        self._cut()
        for group, ranked in self._ranked.items():
            for _, flow in ranked:
                flow.weight = max(1.0, self._thresholds[group] / _size(flow))
        return [*self._exact, *(flow for ranked in self._ranked.values() for _, flow in ranked)]

    def _cut(self) -> None:
        """How many a group keeps depends only on the numbers of flows, and never grows once it has lost one."""
        left = self._budget
        # One that has been cut counts as larger than any other.
        order = sorted(self._ranked, key=lambda group: (group in self._room, len(self._ranked[group])))
        for done, group in enumerate(order):
            ranked = self._ranked[group]
            # With fewer than two, the variance has no bound.
            room = min(max(left // (len(order) - done), 2), self._room.get(group, len(ranked)))
            if len(ranked) > room:
                ranked.sort(key=itemgetter(0), reverse=True)
                self._thresholds[group], self._room[group] = max(self._thresholds[group], ranked[room][0]), room
                del ranked[room:]
            left -= len(ranked)
        self._held = sum(map(len, self._ranked.values()))


def _size(flow: Flow) -> int:
    return max(flow.sent_bytes + flow.received_bytes, 1)
