state:
  dir: state

model:
  provider: local
cassettes:
  dir: cassettes
  mode: auto

gateways:
  - node: inbox
    poll: 5s
    connector: {type: file, dir: tickets}
