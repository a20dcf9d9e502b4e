"""Adds up the numbers below a million, a part on each worker."""

import os

from distributed import Client

count = len(os.environ["DUNLIN_PEERS_worker"].split(","))


def add(start):
    return sum(range(start, 1_000_000, count))


# It reads DASK_SCHEDULER_ADDRESS, and waits for the scheduler to listen.
with Client(timeout=300) as client:
    client.wait_for_workers(count)
    parts = [client.submit(add, index, workers=f"worker-{index}") for index in range(count)]
    total = client.submit(sum, parts).result()
    nodes = client.run(lambda: os.environ["DUNLIN_NODE_ID"]).values()
    print(f"{os.environ['DUNLIN_NODE_ID']} got {total} from {', '.join(nodes)}")
