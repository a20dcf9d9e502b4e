channels: [conda-forge]
dependencies:
  - python=3.11
  - libgomp
  - libstdcxx
  - pip
  # MXNet's last release does not import with a later NumPy.
  - pip: [mxnet==1.9.1, numpy==1.23.5]
