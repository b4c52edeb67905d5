# Prometheus alert rules. Test them with: promtool test rules serving/alerts_test.yaml
groups:
  - name: masksift-serving
    rules:
      - alert: MasksiftNotServing
        expr: absent(masksift_model_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Triton server reports a loaded masksift model.
      - alert: MasksiftRequestsFail
        expr: |
          sum(rate(masksift_failures_total[5m]))
            / (sum(rate(masksift_failures_total[5m])) + sum(rate(masksift_images_total[5m]))) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1 % of valid requests fail. See Triton's log, and consider a rollback.
      - alert: MasksiftManyRefusals
        expr: |
          sum(rate(masksift_refusals_total[10m]))
            / (sum(rate(masksift_refusals_total[10m])) + sum(rate(masksift_images_total[10m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 10 % of requests hold no usable image. Check the clients.
      - alert: MasksiftSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(masksift_phase_seconds_bucket{phase="network"}[5m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One image in twenty waits over 2.5 s for the network. Add replicas.
      - alert: MasksiftDrift
        expr: avg by (version) (masksift_drift) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The predicted classes differ from those of the validation images. Look at recent inputs.
      - alert: MasksiftLowConfidence
        expr: |
          sum by (version) (rate(masksift_confidence_total[30m])) / sum by (version) (rate(masksift_images_total[30m]))
            < avg by (version) (masksift_validation_confidence) - 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The model is much less sure than on the validation images. Look at recent inputs.
  - name: masksift-pipeline
    rules:
      - alert: MasksiftStageFailed
        expr: max by (run, stage) (masksift_pipeline_stage_succeeded) == 0
        labels: {severity: warning}
        annotations:
          summary: A stage of the pipeline ended with an error.
      - alert: MasksiftModelRejected
        expr: max by (run) (masksift_pipeline_gate_approved) == 0
        labels: {severity: info}
        annotations:
          summary: The gate rejected the latest candidate. The report says why.
