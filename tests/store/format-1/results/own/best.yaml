name: own-best
params: {width: 4, lr: 0.2}
trainable: ../../job.py:fit
variants:
  wide: {}
  narrow: {params.width: 1}
seeds: [0, 1]
metric: {name: accuracy, mode: max}
