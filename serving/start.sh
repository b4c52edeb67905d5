#!/bin/sh
# Polling rules out model loading by clients. A key that nobody knows closes the APIs that write files or map memory.
# A version that fails to load must not end the server, which could then not follow a rollback.
# Clients connect anew every 10 s. So they leave a pod before it stops, and spread over new ones.
set -eu
closed="shared-memory,trace,logging:key=$(cat /proc/sys/kernel/random/uuid)"
exec tritonserver \
    --model-repository="$MODEL_REPOSITORY" --model-control-mode=poll --repository-poll-secs=5 --exit-on-error=false \
    --grpc-max-connection-age=10000 \
    --strict-readiness=false --grpc-restricted-protocol="$closed" --http-restricted-api="$closed" "$@"
