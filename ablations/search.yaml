description: Can a search over MMN's sizes and training settings beat the defaults of mmn-plus?
extends: common/mmn-space.yaml
search: {trials: 30}
