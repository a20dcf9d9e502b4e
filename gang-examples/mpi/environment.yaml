channels: [conda-forge]
dependencies:
  - python=3.12
  - openmpi=5.0.11
  - mpi4py=4.1.2
  - openssh
