# Needs an agent with Docker and --allow-network.
Type: batch
Tasks:
  - Name: page
    Engine:
      Type: docker
      Params:
        Image: busybox:1.37
        Parameters: [wget, -O, /out/page.html, http://example.com/]
    Network: { Type: HTTP, Domains: [example.com] }
    ResultPaths: [{ Name: out, Path: /out }]
