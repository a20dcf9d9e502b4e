Type: batch
Gang: { Framework: tensorflow }
Tasks:
  - Name: chief
    Engine: &engine
      Type: docker
      Params:
        Image: debian:12-slim
        Entrypoint: [python, /parameter_server.py]
    Env: &env
      PATH: /opt/envs/tensorflow/bin:/usr/bin:/bin
      LD_LIBRARY_PATH: /opt/envs/tensorflow/lib
    InputSources: &inputs
      - Source: { Type: localDirectory, Params: { SourcePath: /opt/envs/tensorflow } }
        Target: /opt/envs/tensorflow
      - Source: { Type: inline, Params: { File: parameter_server.py } }
        Target: /parameter_server.py
    Network: { Type: Full }
    Resources: &resources { CPU: 1, Memory: 2GiB }

  - Name: worker
    Count: 2
    Engine: *engine
    Env: *env
    InputSources: *inputs
    Network: { Type: Full }
    Resources: *resources

  - Name: ps
    Engine: *engine
    Env: *env
    InputSources: *inputs
    Network: { Type: Full }
    Resources: *resources
