"""Each worker pulls a weight on the server towards a number of its own, and all learn the mean."""

import os

# In the scheduler and the server, this import serves the workers and then exits.
import mxnet as mx

store = mx.kv.create("dist_sync")
rank, size = store.rank, store.num_workers

weight = mx.nd.zeros(1)
store.init("weight", weight)
store.set_optimizer(mx.optimizer.SGD(learning_rate=0.25, rescale_grad=1 / size))
for _ in range(20):
    store.push("weight", 2 * (weight - 10 * (rank + 1)))
    store.pull("weight", out=weight)

print(f"rank {rank} of {size} on {os.environ['DUNLIN_NODE_ID']} has {weight.asscalar():.1f}")
