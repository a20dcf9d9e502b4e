"""The head offers no CPU, so the task waits for a worker and runs there."""

import os

import ray


def place():
    return f"the {os.environ['DUNLIN_ROLE']} on {os.environ['DUNLIN_NODE_ID']}"


@ray.remote(num_cpus=1)
def square(number):
    return number * number, place()


ray.init(_node_ip_address=os.environ["DUNLIN_HOST"], log_to_driver=False)
answer, where = ray.get(square.remote(12))
print(f"{place()} got {answer} from {where}")
