# The cassettes were recorded from the embedded model. For a hosted one, name its provider here.
model:
  provider: local
cassettes:
  dir: cassettes
  mode: auto

gateways:
  - node: crm
    poll: 5s
    connector: {type: folder, dir: accounts}
  - node: inbox
    poll: 5s
    connector: {type: folder, dir: mail}

notify:
  - {node: risk, path: out/risk.xlsx}
