#!/bin/sh
# Polling rules out model loading by clients. A key that nobody knows closes the APIs that write files or map memory.
# A version that fails to load must not end the server, which could then not follow a rollback.
set -eu
closed="shared-memory,trace,logging:key=$(cat /proc/sys/kernel/random/uuid)"
exec tritonserver \
    --model-repository="$MODEL_REPOSITORY" --model-control-mode=poll --repository-poll-secs=5 --exit-on-error=false \
    --strict-readiness=false --grpc-restricted-protocol="$closed" --http-restricted-api="$closed" "$@"
