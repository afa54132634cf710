seed: 0
lr: 0.03
epochs: 5
model:
  width: 32
  activation: ReLU
