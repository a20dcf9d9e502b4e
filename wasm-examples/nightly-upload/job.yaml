# Moves each device's files to S3 every night. Without a link, the copies wait on the device.
# Needs agents with --allow-path /var/spool/outbox:rw, and:
#   dunlin secret set s3-key-id
#   dunlin secret set s3-secret-key
Name: nightly-upload
Type: daemon
Trigger:
  Cron: "30 3 * * *"
  TimeZone: Europe/Oslo
  Jitter: 1h # Each device starts at its own time within that hour.
  Overlap: Queue # After nights without a link, newer files follow the waiting ones at once.
Tasks:
  - Name: upload
    Engine:
      Type: wasm
      Params:
        EntryModule: builtin:copy
        Parameters: [/outbox, /files]
    InputSources:
      - Source:
          Type: localDirectory
          Params:
            SourcePath: /var/spool/outbox
            ReadWrite: true
            # A file is deleted once S3 has it. One that is still being written stays for the next night.
            DeleteOncePublished: true
        Target: /outbox
    ResultPaths:
      - { Name: files, Path: /files }
    Resources:
      Disk: 1GiB # Space for the copies. More than this is split into several runs, one after the other.
    Publisher:
      Type: s3
      Params:
        Bucket: my-bucket # For a server other than the agent's --s3-endpoint, or Amazon, add Endpoint.
        # A key for each run, so that a name that comes again overwrites nothing.
        Key: uploads/{nodeName}/{date}/{executionID}
        Encoding: plain
        Credentials:
          AccessKeyID: secret:s3-key-id
          SecretAccessKey: secret:s3-secret-key
