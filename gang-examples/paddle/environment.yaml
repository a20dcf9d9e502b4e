channels: [conda-forge]
dependencies:
  - python=3.12
  - libgomp
  - psutil
  - libstdcxx
  - pip
  - pip: [paddlepaddle==3.3.1]
