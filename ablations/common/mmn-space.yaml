# What MMN's paper tunes.
extends: wikiqa.yaml
search:
  space:
    model.hops: {int: [1, 5]}
    model.k_q: {int: [1, 16]}
    model.k_a: {int: [1, 48]}
    model.l_q: {int: [1, 20]}
    model.l_a: {int: [1, 64]}
    train.dropout: {float: [0, 0.6]}
    train.optimizer: [adam, rmsprop, adagrad, adadelta]
    train.lr:
      by: train.optimizer
      cases:
        adam: {log: [3e-4, 3e-2]}
        rmsprop: {log: [1e-4, 1e-2]}
        adagrad: {log: [3e-3, 0.3]}
        adadelta: {log: [0.1, 2]}
