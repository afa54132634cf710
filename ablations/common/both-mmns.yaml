extends: wikiqa.yaml
across:
  printed: {model.name: mmn, description: MMN as its paper prints it}
  plus: {model.name: mmn-plus, description: MMN with our repairs}
