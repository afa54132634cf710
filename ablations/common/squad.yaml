# Both span MMNs on as much of SQuAD as one core trains on in minutes. Remove `limit` for all of it.
data: {name: squad, limit: {train: 2000, dev: 300, test: 1000}}
encoder: {name: minilm-table, dim: 64}
train: {epochs: 2}
seeds: 3
metric: f1
across:
  printed: {model.name: mmn, description: MMN as its paper prints it}
  plus: {model.name: mmn-plus, description: MMN with our repairs}
