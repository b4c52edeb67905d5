"""What the Kubeflow steps do around their stages: checkouts, requests and TrainJobs."""
