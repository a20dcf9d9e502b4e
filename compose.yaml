# An orchestrator and one agent. See docs/start/install.md.
name: dunlin

x-dunlin: &dunlin
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  orchestrator:
    <<: *dunlin
    command: [orchestrator, --advertise, orchestrator, --api-host, 0.0.0.0]
    restart: unless-stopped
    # The API has no TLS here, so only this machine may reach it.
    ports: ["127.0.0.1:1234:1234"]
    volumes: ["orchestrator:/var/lib/dunlin"]
    healthcheck:
      test:
        - CMD
        - node
        - --eval
        - 'fetch("http://127.0.0.1:1234/api/v1/agent/alive").then(({ ok }) => process.exit(ok ? 0 : 1))'
      interval: 10s
      start_period: 1m

  # Leaves the agent a token for one use. It asks over the orchestrator's loopback, where a call
  # needs no token, so the agent never holds an admin's token or sees the fleet's keys.
  invite:
    <<: *dunlin
    entrypoint: [sh, -c]
    command:
      - cd /var/lib/dunlin && { test -e agent/membership.json || dunlin join-token --ttl 1h >join-token; }
    network_mode: service:orchestrator
    volumes: ["agent:/var/lib/dunlin"]
    depends_on:
      orchestrator: { condition: service_healthy }

  agent:
    <<: *dunlin
    command: [agent, --name, compose]
    restart: unless-stopped
    volumes: ["agent:/var/lib/dunlin"]
    depends_on:
      invite: { condition: service_completed_successfully }

volumes:
  orchestrator:
  agent:
