"""Each member has the labels of one group, and all learn the label of every group."""

import os
import sys

import lightgbm as lgb
import numpy as np

env = os.environ
rank, size = int(env["RANK"]), int(env["WORLD_SIZE"])

if "--kubeflow" in sys.argv:
    workers = [f"{host}:{env['WORKER_PORT']}" for host in env["WORKER_ADDRS"].split(",")]
    machines = ",".join([f"{env['MASTER_ADDR']}:{env['MASTER_PORT']}", *workers])
    port = env["WORKER_PORT" if rank else "MASTER_PORT"]
else:
    # These variables are right wherever the members run.
    machines, port = env["DUNLIN_PEERS"], env["DUNLIN_PORT_gang"]

parameters = {
    "tree_learner": "data",
    "machines": machines,
    "num_machines": size,
    "local_listen_port": int(port),
    "pre_partition": True,
    "learning_rate": 1,
    "num_threads": 1,
    "verbosity": -1,
}
# One member chooses a feature's bins from its own rows, so each has every group, at no weight.
groups = np.repeat(np.arange(size), 100)
own = groups == rank
rows = lgb.Dataset(groups.reshape(-1, 1), label=own * 10 * (rank + 1), weight=own * 1.0)
model = lgb.train(parameters, rows, num_boost_round=3)

labels = model.predict(np.arange(size).reshape(-1, 1))
learned = " ".join(f"{label:.1f}" for label in labels)
print(f"rank {rank} of {size} on {env['DUNLIN_NODE_ID']} has {learned}")
