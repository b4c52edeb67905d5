# kubectl -n kubeflow patch configmap workflow-controller-configmap --patch-file k8s/argo-retries.yaml
#
# Kubeflow's Argo retries a step whose pod vanished, but not one that was evicted, ran out of memory or failed, and a
# pipeline cannot ask for more. These are Kubeflow's defaults, plus those retries for masksift's containers alone.
data:
  workflowDefaults: |
    spec:
      ttlStrategy:
        secondsAfterCompletion: 3600
        secondsAfterSuccess: 3600
        secondsAfterFailure: 3600
      templateDefaults:
        retryStrategy:
          limit: "2"
          retryPolicy: Always
          expression: >-
            lastRetry.status == "Error"
            || ("{{workflow.serviceAccountName}}" == "masksift-pipeline" && lastRetry.exitCode != "-1")
