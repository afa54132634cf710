description: Does a first training stage on Stack Exchange help on WikiQA?
extends: common/wikiqa.yaml
variants:
  MMN: {}
  MMN+Tr: {transfer.data: stackexchange}
  first stage only: {transfer.data: stackexchange, train.epochs: 0}
