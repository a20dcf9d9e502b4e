Type: batch
Tasks:
  - Name: hello
    Engine:
      Type: wasm
      Params:
        EntryModule: hello.wasm
        Parameters: [fleet]
