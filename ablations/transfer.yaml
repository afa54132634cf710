description: Does a first training stage on Stack Exchange help on WikiQA?
extends: common/wikiqa.yaml
variants:
  MMN: {description: trained on WikiQA alone}
  MMN+Tr: {transfer.data: stackexchange, description: trained on Stack Exchange and then on WikiQA}
  first stage only: {transfer.data: stackexchange, train.epochs: 0, description: trained on Stack Exchange alone}
