channels: [conda-forge]
dependencies:
  - python=3.12
  - dask-core=2026.8.0
  - distributed=2026.8.0
