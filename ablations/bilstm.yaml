description: >-
  The attentive Bi-LSTM against its baselines, on a subset of WikiSQL where a question's own SQL query is
  the right answer and other queries on its table are wrong ones.
extends: common/wikisql.yaml
metric: f1
variants:
  Attentive Bi-LSTM: {description: reads both ways and attends to the question}
  Attentive Multi Bi-LSTM: {model.layers: 2, description: two Bi-LSTM layers instead of one}
  LSTM: {model.name: lstm, description: reads one way and has no attention}
  CNN: {model.name: cnn, description: a convolution instead of the Bi-LSTM and its attention}
paper:
  source: Zhang et al., Table 3
  scores:
    Attentive Bi-LSTM: {accuracy: 0.907, precision: 0.842, recall: 0.727, f1: 0.769}
    Attentive Multi Bi-LSTM: {accuracy: 0.909, precision: 0.854, recall: 0.723, f1: 0.771}
    LSTM: {accuracy: 0.869, precision: 0.831, recall: 0.722, f1: 0.753}
    CNN: {accuracy: 0.888, precision: 0.828, recall: 0.713, f1: 0.752}
