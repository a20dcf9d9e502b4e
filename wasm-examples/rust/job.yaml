Type: batch
Tasks:
  - Name: threshold
    Engine:
      Type: wasm
      Params:
        EntryModule: threshold.wasm
        Parameters: [/inputs/readings.csv]
    Env:
      THRESHOLD: 81
    InputSources:
      - Source:
          Type: inline
          Params:
            File: ../summarise/readings.csv
        Target: /inputs/readings.csv
