# The cassettes were recorded from the embedded model. For a hosted one, name its provider here.
model:
  provider: local
cassettes:
  dir: cassettes
  mode: auto

gateways:
  - node: grid
    poll: 5s
    # For a real feed: {type: http, url: "https://example.org/outages.json", snapshot: true}
    connector: {type: python, function: "feed:fetch", snapshot: true}
