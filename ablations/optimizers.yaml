description: >-
  Five optimizers for the attentive Bi-LSTM, each at its customary rate, on a subset of WikiSQL where a
  question's own SQL query is the right answer and other queries on its table are wrong ones.
extends: common/wikisql.yaml
metric: f1
variants:
  Adam: {description: adaptive steps with momentum}
  AdaGrad: {train.optimizer: adagrad, train.lr: 0.01, description: steps shrink with the sum of past gradients}
  SGD: {train.optimizer: sgd, train.lr: 0.01, description: plain gradient steps}
  RMSprop: {train.optimizer: rmsprop, train.lr: 0.001, description: adaptive steps without momentum}
  AdaDelta: {train.optimizer: adadelta, train.lr: 1.0, description: steps sized by past steps}
