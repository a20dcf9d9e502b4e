"""Each member has the rows of one group, and all learn the label of every group."""

import os

import numpy as np
import xgboost as xgb
from xgboost.tracker import RabitTracker

rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
host, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])

# The master runs the tracker, through which the members find each other.
if rank == 0:
    tracker = RabitTracker(n_workers=size, host_ip=host, port=port, sortby="task")
    tracker.start()

with xgb.collective.CommunicatorContext(
    dmlc_tracker_uri=host,
    dmlc_tracker_port=port,
    dmlc_task_id=f"{rank:03}",
    # The master may still be pulling its image.
    dmlc_retry=10,
):
    rows = xgb.DMatrix(np.full((100, 1), rank), label=np.full(100, 10 * (rank + 1)))
    model = xgb.train({"eta": 1, "lambda": 0, "nthread": 1}, rows, num_boost_round=3)

labels = model.inplace_predict(np.arange(size).reshape(-1, 1))
learned = " ".join(f"{label:.1f}" for label in labels)
print(f"rank {rank} of {size} on {os.environ['DUNLIN_NODE_ID']} has {learned}")

if rank == 0:
    tracker.wait_for()
