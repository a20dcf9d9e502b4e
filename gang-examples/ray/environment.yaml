channels: [conda-forge]
dependencies:
  - python=3.12
  - ray-core=2.54.0
