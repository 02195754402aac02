"""The peer: a plain Faust job that adds one flow a message to a windowed table. Prints its messages a second."""

import os
import sys
import time

import faust

broker, name, count, folder = sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4]
app = faust.App(
    name, broker=f"kafka://{broker}", store="memory://", web_enabled=False, datadir=folder, topic_partitions=1
)
totals = app.Table("totals", default=int, partitions=1).tumbling(60, expires=600)


@app.agent(app.topic(name, value_serializer="json"))
async def add(flows):
    seen, began = 0, 0
    async for flow in flows:
        began = began or time.perf_counter()
        totals[f"{flow['user']}:{flow['workflow']}:{flow['remote']}"] += flow["sent_bytes"] + flow["received_bytes"]
        if (seen := seen + 1) == count:
            print(seen / (time.perf_counter() - began), file=sys.__stdout__, flush=True)
            os._exit(0)


sys.argv[1:] = ["worker", "--without-web", "--loglevel", "error"]
app.main()
