"""Each member pulls a weight towards a number of its own, and all learn the mean."""

import os

import paddle
import paddle.distributed as dist
import psutil

# Gloo would listen where the host's name resolves to, which is often loopback.
for interface, addresses in psutil.net_if_addrs().items():
    if any(each.address == os.environ["DUNLIN_HOST"] for each in addresses):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)

dist.init_parallel_env()
rank, size = dist.get_rank(), dist.get_world_size()

model = paddle.DataParallel(paddle.nn.Linear(1, 1, bias_attr=False))
optimizer = paddle.optimizer.SGD(0.25, parameters=model.parameters())
one = paddle.ones([1, 1])
for _ in range(20):
    ((model(one) - 10.0 * (rank + 1)) ** 2).mean().backward()
    optimizer.step()
    optimizer.clear_grad()

print(f"rank {rank} of {size} on {os.environ['DUNLIN_NODE_ID']} has {model(one).item():.1f}")
