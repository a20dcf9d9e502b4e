# Try it:  dunlin test debounce.yaml --messages debounce.jsonl --extend 3s
# Needs agents with:
#   --site-broker mqtt://127.0.0.1:1883 --allow-topic 'switches/#' --allow-topic 'alerts/#:rw'
Name: debounce
Type: daemon
Trigger:
  MQTT: { Topic: switches/# }
  Every: 1s
Tasks:
  - Name: debounce
    Engine: { Type: python, Params: { File: debounce.py } }
    Publisher: { Type: mqtt, Params: { Topic: "alerts/{nodeName}/switches" } }
