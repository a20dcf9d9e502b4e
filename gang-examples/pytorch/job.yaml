Type: batch
Gang: { Framework: pytorch }
Tasks:
  - Name: worker
    Count: 2
    Engine:
      Type: docker
      Params: { Image: "debian:12-slim", Entrypoint: [torchrun, /all_reduce.py] }
    Env:
      PATH: /opt/envs/pytorch/bin:/usr/bin:/bin
      PET_NPROC_PER_NODE: "2"
    InputSources:
      - Source: { Type: localDirectory, Params: { SourcePath: /opt/envs/pytorch } }
        Target: /opt/envs/pytorch
      - Source: { Type: inline, Params: { File: all_reduce.py } }
        Target: /all_reduce.py
    Network: { Type: Full }
    Resources: { CPU: 2, Memory: 2GiB }
