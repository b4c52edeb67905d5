#!/bin/sh
# An S3 prefix does not exist before the first deployment, and Triton cannot start without it. This waits for it.
# Triton itself does the looking, as it alone reads the address and the key exactly as it will later.
set -u
while :; do
    log=$(timeout --foreground 5 tritonserver --model-repository="$MODEL_REPOSITORY" --model-control-mode=explicit \
        --allow-grpc=false --allow-metrics=false --http-address=127.0.0.1 "$@" 2>&1)
    case $log in *"Started HTTPService"*) exit 0 ;; esac
    echo "Waiting for a first deployment to $MODEL_REPOSITORY. Triton says: $(echo "$log" | tail -n 1)"
    sleep 5
done
