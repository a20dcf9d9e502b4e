# Try it:  dunlin test downsample.yaml --messages downsample.jsonl
# Needs agents with:
#   --site-broker mqtt://127.0.0.1:1883 --allow-topic 'sensors/#'
Name: downsample
Type: daemon
Trigger:
  MQTT: { Topic: sensors/# }
  Every: 1m
Tasks:
  - Name: downsample
    Engine: { Type: javascript, Params: { File: downsample.js } }
    Publisher: { Type: http, Params: { URL: "https://ingest.example.com/readings" } }
