Type: batch
Tasks:
  - Name: wordcount
    Engine:
      Type: wasm
      Params:
        EntryModule: wordcount.wasm
    InputSources:
      - Source:
          Type: inline
          Params:
            File: ../summarise/readings.csv
        Target: /inputs/readings.csv
    ResultPaths:
      - Name: outputs
        Path: /outputs
