description: >-
  Five optimizers for the attentive Bi-LSTM, each at its customary rate, on a subset of WikiSQL where a
  question's own SQL query is the right answer and other queries on its table are wrong ones.
extends: common/wikisql.yaml
metric: f1
variants:
  Adam: {}
  AdaGrad: {train.optimizer: adagrad, train.lr: 0.01}
  SGD: {train.optimizer: sgd, train.lr: 0.01}
  RMSprop: {train.optimizer: rmsprop, train.lr: 0.001}
  AdaDelta: {train.optimizer: adadelta, train.lr: 1.0}
