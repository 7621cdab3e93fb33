# The cassettes were recorded from the embedded model. For a hosted one, name its provider here.
model:
  provider: local
cassettes:
  dir: cassettes
  mode: auto

gateways:
  - node: inbox
    poll: 5s
    connector: {type: folder, dir: tickets}
