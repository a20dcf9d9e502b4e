# Needs an agent with --allow-network. Then: curl -d 20,23 DEVICE:8080
Name: rust-readings
Type: service
Tasks:
  - Name: serve
    Engine:
      Type: wasm
      Params:
        EntryModule: rust-service.wasm
    Network:
      Ports: [{ Name: http, Static: 8080 }]
