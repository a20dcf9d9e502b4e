"""Each process brings its rank plus one, and all learn the sum."""

import os

import psutil
import torch
import torch.distributed as dist

# Gloo would listen where the host's name resolves to, which is often loopback.
for interface, addresses in psutil.net_if_addrs().items():
    if any(each.address == os.environ["DUNLIN_HOST"] for each in addresses):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
value = torch.tensor([rank + 1])
dist.all_reduce(value)
# One write, since the processes of a member share its output.
print(f"rank {rank} of {size} on {os.environ['DUNLIN_NODE_ID']} has {value.item()}\n", end="")
dist.destroy_process_group()
