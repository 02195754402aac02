"""The sensors at both ends against the link's own counter. With `-s`, each prints its errors."""

import pytest

from tests.sensors.running import (
    PORT,
    Sensor,
    bytes_of,
    error,
    finish,
    link_since,
    owned,
    packets_of,
    start_server,
    start_traffic,
)
from wanledger.lab.hosts import USERS

RUN = {"WANLEDGER_WORKFLOW": "run"}
ERIC = {"user": "eric", "program": "sim", "workflow": "run", "role": "client", "port": PORT}
FILER = {"user": "filer", "program": "filer", "workflow": "", "role": "server", "port": PORT}


def measure(lab, client, server, traffic, limit=0.005, owner=ERIC, drops=False):
    """Starts both sensors, lets the traffic go, and compares."""
    sensors = Sensor(client), Sensor(server)
    before = lab.port_counts()
    finish(traffic())
    link_bytes, link_packets = link_since(lab, before)
    near, far = owned(sensors[0].stop(), **owner), owned(sensors[1].stop(), **FILER)
    # On a busy machine TCP repeats a segment needlessly now and then. A link that drops nothing carries that too.
    repeats = [0 if drops else sum(flow.retransmitted_bytes for flow in flows) for flows in (near, far)]
    assert sum(repeats) < 0.05 * sum(link_bytes)
    (out, back), (served, asked) = bytes_of(near), bytes_of(far)
    errors = error((out + repeats[0], back), link_bytes), error((asked, served + repeats[1]), link_bytes)
    print(f" link {sum(link_bytes)} B, client off by {errors[0]:.3%}, server by {errors[1]:.3%}")
    assert sum(link_bytes) > 1_000_000
    assert max(errors) < limit
    assert error(packets_of(near), link_packets) < 4 * limit
    return near


@pytest.mark.parametrize("way", ["download", "upload", "sendfile", "splice_out", "splice_in", "small_messages"])
def test_tcp_matches_the_link(lab, client, server, way):
    start_server(server)
    flows = measure(lab, client, server, lambda: start_traffic(client, "sim", way, server.address, env=RUN))
    assert {(flow.proto, flow.local, flow.remote) for flow in flows} == {("tcp", client.address, server.address)}


@pytest.mark.parametrize("way", ["download", "upload"])
def test_ipv6_matches_the_link(lab, client, server, way):
    start_server(server)
    flows = measure(lab, client, server, lambda: start_traffic(client, "sim", way, server.address6, env=RUN))
    assert {(flow.local, flow.remote) for flow in flows} == {("fd00:2::234", "fd00:1::9")}


def test_a_download_that_the_card_merges_matches_the_link(lab, client, server):
    client.script("ethtool -K eth0 gro on")
    lab.routers["chi"].script("ethtool -K to234 tso off")
    start_server(server)
    measure(lab, client, server, lambda: start_traffic(client, "sim", "download", server.address, env=RUN))


@pytest.mark.parametrize("family", ["address", "address6"])
@pytest.mark.parametrize(
    ("size", "batch"), [(1200, 1), (1200, 20), (1600, 1), (9000, 1)], ids=["plain", "gso", "2-fragments", "7-fragments"]
)
def test_udp_matches_the_link(lab, client, server, family, size, batch):
    start_server(server)
    arguments = "datagrams", getattr(server, family), size, batch
    flows = measure(lab, client, server, lambda: start_traffic(client, "sim", *arguments, env=RUN), limit=0.002)
    assert {flow.proto for flow in flows} == {"udp"}


@pytest.mark.parametrize("verb", ["get", "put"])
def test_an_inherited_socket_belongs_to_the_child_that_uses_it(lab, client, server, verb):
    start_server(server)
    client.python("sim")
    env = {"WANLEDGER_WORKFLOW": "parent"}
    measure(lab, client, server, lambda: start_traffic(client, "inetd", "hand_to_child", server.address, verb, env=env))


def test_a_process_that_changes_its_user_takes_its_socket_along(lab, client, server):
    start_server(server)
    arguments = "change_user", server.address, USERS["eric"]
    measure(lab, client, server, lambda: start_traffic(client, "sim", *arguments, user="root", env=RUN))


@pytest.mark.parametrize("listener", ["open", "closed", "without-backlog"])
def test_a_connection_older_than_the_sensor_has_its_owner_and_role(lab, client, server, listener):
    serving = start_server(server, *{"open": [], "closed": [128, "once"], "without-backlog": [0]}[listener])
    waiting = start_traffic(client, "sim", "older_connection", server.address, env=RUN)
    if listener == "closed":
        assert serving.stdout.readline() == "closed\n"
    measure(lab, client, server, lambda: waiting)


def test_short_processes_each_keep_their_workflow(lab, client, server):
    start_server(server)
    script = f"""
        for n in $(seq 100); do
            WANLEDGER_WORKFLOW=step$n bash -c \\
                'exec 3<>/dev/tcp/{server.address}/{PORT}; echo get 200000 >&3; exec cat <&3 >/dev/null'
        done"""
    crowd = {f"SETTING_{n}": "x" * 3 * n for n in range(150)}
    flows = measure(
        lab,
        client,
        server,
        lambda: client.start(["sh", "-ec", script], user="eric", env=crowd),
        owner={"user": "eric", "role": "client"},
    )
    for n in range(1, 101):
        assert 200_000 < bytes_of(owned(flows, workflow=f"step{n}"))[1] < 400_000


@pytest.mark.parametrize("congestion_control", ["default", "reno"])
def test_a_congested_link_matches_with_retransmissions_left_out(lab, client, server, congestion_control):
    lab.shape(40e6, queue_ms=10)
    if congestion_control != "default":
        client.script(f"echo {congestion_control} > /proc/sys/net/ipv4/tcp_congestion_control")
    start_server(server)
    flows = measure(
        lab,
        client,
        server,
        lambda: start_traffic(client, "sim", "many_connections", server.address, env=RUN),
        0.01,
        drops=True,
    )
    repeated = sum(flow.retransmitted_bytes for flow in flows) / bytes_of(flows)[0]
    print(f" retransmitted {repeated:.1%}")
    assert repeated > 0.02
