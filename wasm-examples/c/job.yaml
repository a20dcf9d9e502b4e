Type: batch
Tasks:
  - Name: checksum
    Engine:
      Type: wasm
      Params:
        EntryModule: checksum.wasm
        Parameters: [/inputs/readings.csv]
    InputSources:
      - Source:
          Type: inline
          Params:
            File: ../summarise/readings.csv
        Target: /inputs/readings.csv
