Name: log-summary
Type: ops
Tasks:
  - Name: main
    Engine: { Type: javascript, Params: { File: log-summary.js, Parameters: [--top, 10] } }
    InputSources:
      - { Source: { Type: local, Params: { SourcePath: /var/log/app } }, Target: /in }
