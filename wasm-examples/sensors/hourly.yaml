# Sends each device's summary of the past hour to sensors/NODE/hours/2030-01-31T15.csv in the bucket.
# Needs agents with --allow-path /var/lib/sensors:rw, and:
#   dunlin secret set s3-key-id
#   dunlin secret set s3-secret-key
Name: sensors-hourly
Type: daemon
Trigger:
  Cron: "1 * * * *"
  # A device that was off makes up for the last day's hours, one after the other.
  CatchUp: 24
  Overlap: Queue
Tasks:
  - Name: hourly
    Engine:
      Type: wasm
      Params:
        EntryModule: hourly.wasm
    Env:
      KEEP_HOURS: 48 # Older readings are deleted. Keep this above CatchUp.
    InputSources:
      - Source:
          Type: localDirectory
          Params: { SourcePath: /var/lib/sensors, ReadWrite: true, CreateAs: dir }
        Target: /readings
    ResultPaths:
      - { Name: hours, Path: /hours }
    Publisher:
      Type: s3
      Params:
        Bucket: my-bucket # For a server other than the agent's --s3-endpoint, or Amazon, add Endpoint.
        Key: sensors/{nodeName}
        Encoding: plain
        Credentials:
          AccessKeyID: secret:s3-key-id
          SecretAccessKey: secret:s3-secret-key
