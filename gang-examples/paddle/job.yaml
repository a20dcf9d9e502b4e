Type: batch
Gang: { Framework: paddle }
Tasks:
  - Name: worker
    Count: 4
    Engine:
      Type: docker
      Params:
        Image: debian:12-slim
        Entrypoint: [python, -m, paddle.distributed.launch, --log_dir, /tmp/log, /train.py]
    Env:
      PATH: /opt/envs/paddle/bin:/usr/bin:/bin
      LD_LIBRARY_PATH: /opt/envs/paddle/lib
    InputSources:
      - Source: { Type: localDirectory, Params: { SourcePath: /opt/envs/paddle } }
        Target: /opt/envs/paddle
      - Source: { Type: inline, Params: { File: train.py } }
        Target: /train.py
    Network: { Type: Full }
    Resources: { CPU: 1, Memory: 2GiB }
