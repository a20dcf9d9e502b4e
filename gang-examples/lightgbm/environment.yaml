channels: [conda-forge]
dependencies:
  - python=3.12
  - libgomp
  - libstdcxx
  - pip
  - pip: [lightgbm==4.7.0]
