state:
  dir: state

gateways:
  - node: suppliers
    connector: {type: static, items: [{id: us, parts_from: bolt, status: sound}, {id: bolt, status: sound}]}
  - node: orders
    connector: {type: folder, dir: orders}

notify:
  node: digest
  url: "${AN_ADDRESS_THAT_IS_NEVER_SET}"
