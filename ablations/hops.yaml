description: How many times should the memory be refined?
extends: common/both-mmns.yaml
sweep:
  model.hops: [3, 1, 2, 4, 5]  # the first is the baseline
