"""The chief has the workers add the numbers up to 100 to a variable on the parameter server."""

import os

import tensorflow as tf

resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()

# The workers and the parameter server serve until the gang stops them.
if resolver.task_type != "chief":
    tf.distribute.Server(
        resolver.cluster_spec(), job_name=resolver.task_type, task_index=resolver.task_id
    ).join()

strategy = tf.distribute.ParameterServerStrategy(resolver)
coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
with strategy.scope():
    total = tf.Variable(0)


@tf.function
def add(number):
    total.assign_add(number, use_locking=True)


for number in range(1, 101):
    coordinator.schedule(add, args=(tf.constant(number),))
coordinator.join()
print(f"the chief on {os.environ['DUNLIN_NODE_ID']} read {total.numpy()} from {total.device}")
