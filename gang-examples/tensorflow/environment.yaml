channels: [conda-forge]
dependencies:
  - python=3.12
  - libstdcxx
  - pip
  # This TensorFlow does not import with the latest NumPy.
  - pip: [tensorflow-cpu==2.22.1, numpy==2.3.*]
