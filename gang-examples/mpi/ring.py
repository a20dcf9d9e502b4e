"""Passes a list round all ranks, each of which adds its node."""

import os

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
visited = [] if rank == 0 else world.recv(source=rank - 1)
world.send([*visited, os.environ["DUNLIN_NODE_ID"]], dest=(rank + 1) % size)
if rank == 0:
    print("the ring went through", ", ".join(world.recv(source=size - 1)))
