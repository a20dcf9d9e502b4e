Type: batch
Gang: { Framework: mxnet }
Tasks:
  - Name: scheduler
    Engine: &engine
      Type: docker
      Params:
        Image: debian:12-slim
        Entrypoint: [python, /train.py]
    Env: &env
      PATH: /opt/envs/mxnet/bin:/usr/bin:/bin
      LD_LIBRARY_PATH: /opt/envs/mxnet/lib
    InputSources: &inputs
      - Source: { Type: localDirectory, Params: { SourcePath: /opt/envs/mxnet } }
        Target: /opt/envs/mxnet
      - Source: { Type: inline, Params: { File: train.py } }
        Target: /train.py
    Network: { Type: Full }
    Resources: &resources { CPU: 1, Memory: 1GiB }

  - Name: server
    Engine: *engine
    Env: *env
    InputSources: *inputs
    Network: { Type: Full }
    Resources: *resources

  - Name: worker
    Count: 2
    Engine: *engine
    Env: *env
    InputSources: *inputs
    Network: { Type: Full }
    Resources: *resources
