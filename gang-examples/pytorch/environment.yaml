channels: [conda-forge]
dependencies:
  - python=3.12
  - pytorch=2.13.0=cpu_generic*
  - psutil
