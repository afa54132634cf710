description: How many times should the memory be refined to extract spans? On a subset of SQuAD.
extends: common/squad.yaml
sweep:
  model.hops: [4, 1, 2, 3, 5]  # the first is the baseline
