# ssh-keygen -t ed25519 -N '' -f key && dunlin secret set mpi-key --file key
Type: batch
Gang: { Framework: mpi }
Tasks:
  - Name: launcher
    Engine:
      Type: docker
      Params:
        Image: debian:12-slim
        Entrypoint: [sh, -ec]
        Parameters:
          - |
            . /keys.sh
            # Docker's bridge has the same address on every node.
            exec mpirun --allow-run-as-root --bind-to none \
              --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_exclude lo,docker0 \
              python /ring.py
    Env: &env
      PATH: /opt/envs/mpi/bin:/usr/bin:/bin
      SSH_KEY: secret:mpi-key
    InputSources: &inputs
      - Source: { Type: localDirectory, Params: { SourcePath: /opt/envs/mpi } }
        Target: /opt/envs/mpi
      - { Source: { Type: inline, Params: { File: keys.sh } }, Target: /keys.sh }
      - { Source: { Type: inline, Params: { File: ring.py } }, Target: /ring.py }
    Network: { Type: Full }
    Resources: &resources { CPU: 1, Memory: 512MiB }

  - Name: worker
    Count: 2
    Engine:
      Type: docker
      Params:
        Image: debian:12-slim
        Entrypoint: [sh, -ec]
        Parameters:
          - |
            . /keys.sh
            echo 'sshd:x:74:74::/var/empty:/bin/false' >> /etc/passwd
            mkdir -p /var/empty
            exec "$(command -v sshd)" -D -e -f /dev/null -h ~/.ssh/id_ed25519 -p "$DUNLIN_PORT_gang" \
              -o "ListenAddress $DUNLIN_HOST" -o 'AuthenticationMethods publickey' -o 'PidFile none' \
              -o "SetEnv PATH=$PATH DUNLIN_NODE_ID=$DUNLIN_NODE_ID"
    Env: *env
    InputSources: *inputs
    Network: { Type: Full }
    Resources: *resources
