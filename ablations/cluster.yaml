# The study of docs/cluster.md. Name your bucket here, or on the command line with storage=s3://...
# With no GPU or bucket, add: resources.gpu=0 resources.workers=2 storage=results
description: Does MMN need its memory? The WikiQA ablation, trained in Ray Train.
extends: memory.yaml
resources: {gpu: 1}
storage: s3://<bucket>/results
