name: own
params: {width: 4, lr: 0.1}
trainable: ../../job.py:fit
variants:
  wide: {}
  narrow: {params.width: 1}
seeds: [0, 1]
metric: {name: accuracy, mode: max}
search:
  space:
    params.lr: [0.1, 0.2]
  sampler: grid
