channels: [conda-forge]
dependencies:
  - python=3.12
  - libstdcxx
  - pip
  - pip: [xgboost-cpu==3.2.0]
