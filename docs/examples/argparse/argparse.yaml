command: python train.py {flags} --seed {seed} --out {dir}
params: {lr: 0.03, width: 32, linear: false}
read:
  dev.loss: 'val loss (\S+)'
  test.accuracy: 'test acc: (\S+)'
metric: loss
variants: {full: {}, linear: {params.linear: true}}
