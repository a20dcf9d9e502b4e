Type: batch
Gang: { Framework: pytorch, Elastic: true, MinAvailable: 2 }
Tasks:
  - Name: worker
    Count: 3
    Engine:
      Type: docker
      Params: { Image: "debian:12-slim", Entrypoint: [torchrun, /resize.py] }
    Env:
      PATH: /opt/envs/pytorch/bin:/usr/bin:/bin
      PET_NPROC_PER_NODE: "1"
    InputSources:
      - Source: { Type: localDirectory, Params: { SourcePath: /opt/envs/pytorch } }
        Target: /opt/envs/pytorch
      - Source: { Type: inline, Params: { File: resize.py } }
        Target: /resize.py
    Network: { Type: Full }
    Resources: { CPU: 1, Memory: 2GiB }
