"""Follows wanledger's throttle feed on a site's gateway, and limits what it passes on to the hosts that are named.

    python throttle_with_tc.py --brokers kafka1:9092 --site chi --device eth1

It takes over the device's root qdisc. It limits whole hosts, so it suits jobs that have hosts to themselves.
"""

import argparse
import json
import signal
import socket
import subprocess
import time
from datetime import datetime

from confluent_kafka import Consumer


def tc(*words: object, check: bool = True) -> None:
    subprocess.run(["tc", *map(str, words)], check=check, stderr=None if check else subprocess.DEVNULL)


def addresses(hosts: list[str]) -> set[str]:
    found = set()
    for host in hosts:
        try:
            found |= {str(entry[4][0]) for entry in socket.getaddrinfo(host, None)}
        except (OSError, UnicodeError):
            print(f"cannot find {host!r}", flush=True)
    return found


def apply(device: str, limits: list[dict]) -> None:
    """One class for each workflow, which its hosts share. All other traffic passes freely."""
    tc("qdisc", "del", "dev", device, "root", check=False)
    if limits:
        tc("qdisc", "add", "dev", device, "root", "handle", "1:", "htb")
    for number, limit in enumerate(limits, start=1):
        group, rate = f"1:{number:x}", f"{int(limit['limit'])}bit"
        tc("class", "add", "dev", device, "parent", "1:", "classid", group, "htb", "rate", rate, "quantum", 15000)
        for address in addresses(limit["hosts"]):
            protocol, match, priority = ("ipv6", "ip6", 2) if ":" in address else ("ip", "ip", 1)
            rule = ["protocol", protocol, "prio", priority, "u32", "match", match, "dst", address, "flowid", group]
            tc("filter", "add", "dev", device, "parent", "1:", *rule)
    print("limited:", json.dumps({f"{one['user']}:{one['workflow']}": one["limit"] for one in limits}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--brokers", required=True)
    parser.add_argument("--topic", default="wanledger.throttle")
    parser.add_argument("--site", required=True, help="the site that this gateway leads into")
    parser.add_argument("--device", required=True, help="its interface towards the hosts")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # It commits nothing, so after a restart it finds the suggestions that have not expired.
    reading = {"group.id": f"throttle-{options.site}", "enable.auto.commit": False, "auto.offset.reset": "earliest"}
    consumer = Consumer({"bootstrap.servers": options.brokers, **reading})
    consumer.subscribe([options.topic])
    limits: dict[tuple[str, str], dict] = {}
    applied: list[dict] = []
    try:
        while True:
            for message in consumer.consume(1000, 0.2):
                if not message.error() and (one := json.loads(message.value()))["dst_site"] == options.site:
                    limits[one["user"], one["workflow"]] = one
            limits = {
                k: v for k, v in limits.items() if datetime.fromisoformat(v["expires_at"]).timestamp() > time.time()
            }
            if list(limits.values()) != applied:
                apply(options.device, applied := list(limits.values()))
    except KeyboardInterrupt:
        apply(options.device, [])


if __name__ == "__main__":
    main()
