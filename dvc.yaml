# The model repository is no stage's output: DVC deletes outputs before it reruns a stage.
stages:
  ingest:
    cmd: masksift stage ingest --config params.yaml --out run
    deps: [data]
    params: [data, checks]
    outs: [run/stages/ingest]
  pseudo_label:
    cmd: masksift stage pseudo_label --config params.yaml --out run
    deps: [run/stages/ingest]
    params: [pseudo_label]
    outs: [run/stages/pseudo_label]
  validate:
    cmd: masksift stage validate --config params.yaml --out run
    deps: [run/stages/ingest, run/stages/pseudo_label]
    params: [checks]
    outs: [run/stages/validate]
  train:
    cmd: masksift stage train --config params.yaml --out run
    deps: [run/stages/ingest, run/stages/pseudo_label, run/stages/validate]
    params: [seed, train]
    outs: [run/stages/train]
  export:
    cmd: masksift stage export --config params.yaml --out run
    deps: [run/stages/ingest, run/stages/train]
    params: [export]
    outs: [run/stages/export]
  gate:
    cmd: masksift stage gate --config params.yaml --out run
    deps: [run/stages/ingest, run/stages/pseudo_label, run/stages/validate, run/stages/train, run/stages/export]
    params: [gate]
    outs:
      - run/stages/gate
      - run/report.html
      # Uncached, which also keeps DVC from replaying a decision made against another deployed model.
      - run/metrics.json: {cache: false}
  deploy:
    cmd: masksift stage deploy --config params.yaml --out run
    deps: [run/stages/ingest, run/stages/export, run/stages/gate]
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
