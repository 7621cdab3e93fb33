# The cassettes were recorded from the embedded model. For a hosted one, name its provider here.
model:
  provider: local
cassettes:
  dir: cassettes
  mode: auto

gateways:
  - node: grid
    poll: 5s
    connector: {type: python, function: "feed:fetch", snapshot: true}
