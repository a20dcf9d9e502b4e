# Needs an agent with --allow-network http.
Type: batch
Tasks:
  - Name: call
    Engine:
      Type: wasm
      Params:
        EntryModule: call-api.wasm
        Parameters: [https://example.com/]
    Network: { Type: HTTP, Domains: [example.com] }
