reflex:
  name: risk
  trigger:
    cx: (us) -[:buys_from]-> (s:supplier @status: * -> "bankrupt")
