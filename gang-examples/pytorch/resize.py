"""Adds up the numbers to 10,000, slowly, while members join and leave.

Torchrun starts this program again after each change. To end early, create /tmp/stop in a member.
"""

import os
import time
from datetime import timedelta
from pathlib import Path

import psutil
import torch
import torch.distributed as dist

CHECKPOINT = Path("/tmp/checkpoint")

# Gloo would listen where the host's name resolves to, which is often loopback.
for interface, addresses in psutil.net_if_addrs().items():
    if any(each.address == os.environ["DUNLIN_HOST"] for each in addresses):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)

# A member that loses its power closes no connection, and the others wait this long for it.
dist.init_process_group("gloo", timeout=timedelta(minutes=2))
rank, size = dist.get_rank(), dist.get_world_size()

# A new member has no checkpoint, so all continue from the latest one that any member has.
state = torch.load(CHECKPOINT) if CHECKPOINT.exists() else torch.tensor([0, 0])
dist.all_reduce(state, dist.ReduceOp.MAX)
count, total = state.tolist()

first, stops = count, 0
while count < 10_000 and not stops:
    number = count + rank + 1
    step = torch.tensor([number if number <= 10_000 else 0, os.path.exists("/tmp/stop")])
    dist.all_reduce(step)
    added, stops = step.tolist()
    is_first_step = count == first
    count, total = min(count + size, 10_000), total + added
    torch.save(torch.tensor([count, total]), CHECKPOINT.with_suffix(".new"))
    CHECKPOINT.with_suffix(".new").replace(CHECKPOINT)
    if rank == 0 and is_first_step:
        print(f"{size} members went on from {first}")
    time.sleep(0.1)

if rank == 0:
    print(f"the numbers to {count} add up to {total}")
dist.destroy_process_group()
