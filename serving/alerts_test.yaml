# Each alert stays silent on a healthy system, and fires on its own fault.
rule_files: [alerts.yaml]
tests:
  - name: healthy
    interval: 1m
    input_series:
      - {series: 'masksift_model_info{version="1"}', values: 1x70}
      - {series: 'masksift_images_total{version="1"}', values: 0+100x70}
      - {series: 'masksift_failures_total{version="1"}', values: 0x70}
      - {series: 'masksift_refusals_total{version="1",cause="empty"}', values: 0+2x70}
      - {series: 'masksift_phase_seconds_bucket{phase="network",le="1"}', values: 0+100x70}
      - {series: 'masksift_phase_seconds_bucket{phase="network",le="+Inf"}', values: 0+100x70}
      - {series: 'masksift_drift{version="1"}', values: 0.1x70}
      - {series: 'masksift_confidence_total{version="1"}', values: 0+90x70}
      - {series: 'masksift_validation_confidence{version="1"}', values: 0.95x70}
      - {series: 'masksift_pipeline_stage_succeeded{run="a",stage="train"}', values: 1x70}
      - {series: 'masksift_pipeline_gate_approved{run="a"}', values: 1x70}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 70m, exp_samples: []}
  - name: every fault
    interval: 1m
    input_series:
      - {series: 'masksift_images_total{version="1"}', values: 0+100x70}
      - {series: 'masksift_failures_total{version="1"}', values: 0+5x70}
      - {series: 'masksift_refusals_total{version="1",cause="empty"}', values: 0+20x70}
      - {series: 'masksift_phase_seconds_bucket{phase="network",le="2.5"}', values: 0+50x70}
      - {series: 'masksift_phase_seconds_bucket{phase="network",le="5"}', values: 0+100x70}
      - {series: 'masksift_phase_seconds_bucket{phase="network",le="+Inf"}', values: 0+100x70}
      - {series: 'masksift_drift{version="1"}', values: 0.4x70}
      - {series: 'masksift_confidence_total{version="1"}', values: 0+70x70}
      - {series: 'masksift_validation_confidence{version="1"}', values: 0.95x70}
      - {series: 'masksift_pipeline_stage_succeeded{run="a",stage="train"}', values: 0x70}
      - {series: 'masksift_pipeline_gate_approved{run="a"}', values: 0x70}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="MasksiftNotServing"}', value: 1}
          - {labels: '{alertname="MasksiftRequestsFail"}', value: 1}
          - {labels: '{alertname="MasksiftManyRefusals"}', value: 1}
          - {labels: '{alertname="MasksiftSlow"}', value: 1}
          - {labels: '{alertname="MasksiftDrift"}', value: 1}
          - {labels: '{alertname="MasksiftLowConfidence"}', value: 1}
          - {labels: '{alertname="MasksiftStageFailed"}', value: 1}
          - {labels: '{alertname="MasksiftModelRejected"}', value: 1}
