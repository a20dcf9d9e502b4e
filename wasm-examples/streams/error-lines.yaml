# Try it:  dunlin test error-lines.yaml --messages error-lines.log
# Needs agents with:
#   --allow-path /var/log/app
Name: error-lines
Type: daemon
Trigger:
  File: { Path: /var/log/app/*.log }
Tasks:
  - Name: errors
    Engine: { Type: javascript, Params: { File: error-lines.js } }
    Publisher: { Type: http, Params: { URL: "https://ingest.example.com/errors" } }
