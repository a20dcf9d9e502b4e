Type: batch
Gang: { Framework: ray }
Tasks:
  - Name: head
    Engine:
      Type: docker
      Params:
        Image: debian:12-slim
        Entrypoint: [sh, -ec]
        Parameters:
          - |
            # Without this file Ray asks the clouds' metadata services, even with its statistics off.
            echo '{}' > ~/ray_bootstrap_config.yaml
            ray start --head --node-ip-address "$DUNLIN_HOST" --port "$RAY_PORT" \
              --num-cpus 0 --object-store-memory 80000000 --plasma-directory /tmp \
              --include-dashboard false --disable-usage-stats >&2
            exec python /square.py
    Env: &env
      PATH: /opt/envs/ray/bin:/usr/bin:/bin
      HOME: /tmp
      RAY_USAGE_STATS_ENABLED: "0"
    InputSources:
      - &environment
        Source: { Type: localDirectory, Params: { SourcePath: /opt/envs/ray } }
        Target: /opt/envs/ray
      - { Source: { Type: inline, Params: { File: square.py } }, Target: /square.py }
    Network: { Type: Full }
    Resources: &resources { CPU: 2, Memory: 2GiB }

  - Name: worker
    RestartPolicy: OnFailure
    Engine:
      Type: docker
      Params:
        Image: debian:12-slim
        Entrypoint: [sh, -c]
        Parameters:
          - >-
            exec ray start --block --address "$RAY_ADDRESS" --node-ip-address "$DUNLIN_HOST"
            --num-cpus 2 --object-store-memory 80000000 --plasma-directory /tmp
            --disable-usage-stats
    Env: *env
    InputSources: [*environment]
    Network: { Type: Full }
    Resources: *resources
