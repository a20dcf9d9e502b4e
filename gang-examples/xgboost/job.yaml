Type: batch
Gang: { Framework: xgboost }
Tasks:
  - Name: master
    Engine: &engine
      Type: docker
      Params:
        Image: debian:12-slim
        Entrypoint: [python, /train.py]
    Env: &env
      PATH: /opt/envs/xgboost/bin:/usr/bin:/bin
      LD_LIBRARY_PATH: /opt/envs/xgboost/lib
    InputSources: &inputs
      - Source: { Type: localDirectory, Params: { SourcePath: /opt/envs/xgboost } }
        Target: /opt/envs/xgboost
      - Source: { Type: inline, Params: { File: train.py } }
        Target: /train.py
    Network: { Type: Full }
    Resources: &resources { CPU: 1, Memory: 1GiB }

  - Name: worker
    Count: 3
    Engine: *engine
    Env: *env
    InputSources: *inputs
    Network: { Type: Full }
    Resources: *resources
