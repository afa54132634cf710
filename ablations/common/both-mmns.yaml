extends: wikiqa.yaml
across:
  printed: {model.name: mmn}
  plus: {model.name: mmn-plus}
