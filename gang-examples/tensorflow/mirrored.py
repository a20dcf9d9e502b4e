"""Each member pulls a weight towards a number of its own, and all learn the mean."""

import os

import tensorflow as tf

# The strategy reads TF_CONFIG, and waits for the other members.
strategy = tf.distribute.MultiWorkerMirroredStrategy()
rank, size = int(os.environ["DUNLIN_RANK"]), strategy.num_replicas_in_sync

with strategy.scope():
    weight = tf.Variable(0.0, aggregation=tf.VariableAggregation.MEAN)


@tf.function
def step():
    with tf.GradientTape() as tape:
        loss = (weight - 10.0 * (rank + 1)) ** 2
    weight.assign_sub(0.25 * tape.gradient(loss, weight))


for _ in range(20):
    strategy.run(step)
print(f"rank {rank} of {size} on {os.environ['DUNLIN_NODE_ID']} has {weight.numpy():.1f}", flush=True)

# The gang stops when the chief ends, so a last step makes the chief wait for the others.
strategy.run(step)
