# Try it:  dunlin test rolling-mean.yaml --messages rolling-mean.jsonl
# Needs agents with:
#   --site-broker mqtt://127.0.0.1:1883 --allow-topic 'sensors/#' --allow-topic 'means/#:rw'
Name: rolling-mean
Type: daemon
Trigger:
  MQTT: { Topic: sensors/# }
Tasks:
  - Name: mean
    Engine: { Type: javascript, Params: { File: rolling-mean.js } }
    Publisher: { Type: mqtt, Params: { Topic: "means/{topic}" } }
