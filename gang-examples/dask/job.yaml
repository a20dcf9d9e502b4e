Type: batch
Gang: { Framework: dask }
Tasks:
  - Name: scheduler
    Engine:
      Type: docker
      Params:
        Image: debian:12-slim
        Entrypoint: [sh, -c]
        Parameters:
          - >-
            exec dask scheduler --host "$DUNLIN_HOST" --port "$DUNLIN_PORT_gang"
            --no-dashboard --dashboard-address 127.0.0.1:0
    Env: &env { PATH: "/opt/envs/dask/bin:/usr/bin:/bin" }
    InputSources:
      - &environment
        Source: { Type: localDirectory, Params: { SourcePath: /opt/envs/dask } }
        Target: /opt/envs/dask
    Network: { Type: Full }
    Resources: &resources { CPU: 1, Memory: 512MiB }

  - Name: worker
    Count: 2
    Engine:
      Type: docker
      Params:
        Image: debian:12-slim
        Entrypoint: [sh, -c]
        Parameters:
          - >-
            exec dask worker --host "$DUNLIN_HOST" --worker-port "$DUNLIN_PORT_gang"
            --name "$DASK_WORKER_NAME" --nthreads 1 --no-nanny
            --no-dashboard --dashboard-address 127.0.0.1:0
    Env: *env
    InputSources: [*environment]
    Network: { Type: Full }
    Resources: *resources

  - Name: runner
    Engine:
      Type: docker
      Params: { Image: "debian:12-slim", Entrypoint: [python, /total.py] }
    Env: *env
    InputSources:
      - *environment
      - { Source: { Type: inline, Params: { File: total.py } }, Target: /total.py }
    Network: { Type: Full }
    Resources: *resources
