# The model repository is no stage's output: DVC deletes outputs before it reruns a stage.
stages:
  keys:  # they stand for the code and the weights, which DVC cannot see
    cmd: masksift keys --config params.yaml --out run
    always_changed: true
    outs:
      - run/keys: {cache: false}
  ingest:
    cmd: masksift stage ingest --config params.yaml --out run
    deps:
      - run/keys/ingest
      - data
    params: [data, checks]
    outs:
      - run/stages/ingest: {persist: true}  # it remembers which images are held out
  pseudo_label:
    cmd: masksift stage pseudo_label --config params.yaml --out run
    deps:
      - run/keys/pseudo_label
      - run/stages/ingest/training.txt
    params: [pseudo_label]
    outs: [run/stages/pseudo_label]
  validate:
    cmd: masksift stage validate --config params.yaml --out run
    deps:
      - run/keys/validate
      - run/stages/ingest
      - run/stages/pseudo_label
    params: [checks]
    outs: [run/stages/validate]
  train:
    cmd: masksift stage train --config params.yaml --out run
    deps:
      - run/keys/train
      - run/stages/ingest/training.txt
      - run/stages/pseudo_label
      - run/stages/validate/passed
    params: [train, seed]
    outs: [run/stages/train]
  export:
    cmd: masksift stage export --config params.yaml --out run
    deps:
      - run/keys/export
      - run/stages/ingest/training.txt
      - run/stages/pseudo_label
      - run/stages/train
    params: [export]
    outs: [run/stages/export]
  gate:
    cmd: masksift stage gate --config params.yaml --out run
    deps:
      - run/keys/gate
      - run/stages/ingest
      - run/stages/pseudo_label
      - run/stages/validate
      - run/stages/train
      - run/stages/export
    params: [gate]
    outs:
      - run/stages/gate
      - run/report.html
      # Uncached, which also keeps DVC from replaying a decision made against another deployed model.
      - run/metrics.json: {cache: false}
  deploy:
    cmd: masksift stage deploy --config params.yaml --out run
    deps:
      - run/keys/deploy
      - run/stages/ingest
      - run/stages/export
      - run/stages/gate
    params: [deploy]
    outs:
      - run/stages/deploy: {cache: false}
metrics:
  - run/metrics.json
plots:
  - loss:
      x: step
      y: {run/stages/train/curves.csv: loss}
  - pixel weights:
      x: step
      y: {run/stages/train/curves.csv: [weight_mean, weight_spread]}
