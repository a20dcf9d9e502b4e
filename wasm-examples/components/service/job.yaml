# Needs an agent with --allow-network. Then: curl -d 20,23 DEVICE:8080
Name: readings
Type: service
Tasks:
  - Name: serve
    Engine:
      Type: wasm
      Params:
        EntryModule: service.wasm
    Network:
      Ports: [{ Name: http, Static: 8080 }]
