model:
  provider: local

gateways:
  - node: inbox
    poll: 5s
    connector: {type: folder, dir: tickets}
state: {dir: state}
