# The third variant needs spaCy and its model: pip install spacy && python -m spacy download en_core_web_lg
description: Which static word vectors serve best, over two models and two data sets?
extends: common/wikiqa.yaml
split: dev
seeds: 3
overall: true
across:
  mmn-plus on WikiQA: {description: the repaired memory network on search queries}
  mmn-plus on TREC-QA: {data: trecqa, description: the repaired memory network on factoid questions}
  mmn on WikiQA: {model: mmn, description: the printed memory network on search queries}
  mmn on TREC-QA: {model: mmn, data: trecqa, description: the printed memory network on factoid questions}
variants:
  minilm-table: {encoder: minilm-table, description: MiniLM's table of word pieces}
  minilm-words: {encoder: minilm-words, description: each whole word read by MiniLM}
  spaCy: {encoder: {name: en_core_web_lg, dim: 300}, description: spaCy's large English vectors}
