# Needs an agent with --allow-network.
Type: batch
Tasks:
  - Name: fetch
    Engine:
      Type: wasm
      Params:
        EntryModule: fetch.wasm
        Parameters: [https://example.com/]
    Network: { Type: HTTP, Domains: [example.com] }
