Type: batch
Labels:
  example: summarise
Tasks:
  - Name: summarise
    Engine:
      Type: wasm
      Params:
        EntryModule: summarise.wasm
        Parameters: [/inputs/readings.csv]
    InputSources:
      - Source:
          Type: inline
          Params:
            File: readings.csv
        Target: /inputs/readings.csv
