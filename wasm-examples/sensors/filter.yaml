# Runs on each device for each reading, such as 21.5 on sensors/boiler, with or without a link.
# Needs agents with:
#   --site-broker mqtt://127.0.0.1:1883 --allow-topic 'sensors/#' --allow-topic 'alerts/#:rw'
#   --allow-path /var/lib/sensors:rw
Name: sensors-filter
Type: daemon
Trigger:
  MQTT:
    Topic: sensors/#
Tasks:
  - Name: filter
    Engine:
      Type: wasm
      Params:
        EntryModule: filter.wasm
        Parameters: [/readings]
    Env:
      THRESHOLD: 80
    # Every reading is appended here. hourly.yaml summarises them, and deletes the old ones.
    InputSources:
      - Source:
          Type: localDirectory
          Params: { SourcePath: /var/lib/sensors, ReadWrite: true, CreateAs: dir }
        Target: /readings
    # What a run prints is the alert.
    Publisher:
      Type: mqtt
      Params:
        Topic: alerts/{nodeName}/{topic}
