description: What gets mmn-plus furthest on clean TREC-QA, whose training split has only 94 questions?
extends: common/wikiqa.yaml
data: trecqa
seeds: 3
variants:
  MMN: {description: MiniLM word vectors and TREC-QA alone}
  GloVe: {encoder: glove.6B.50d, description: GloVe word vectors instead of MiniLM's}
  from WikiQA: {transfer.data: wikiqa, description: trained on WikiQA first}
paper:
  source: Wu et al. 2023, Table 3
  scores:
    MMN: {map: 0.8390, mrr: 0.8865}
