# PIPELINE DEFINITION
# Name: masksift
# Description: From masks, boxes and unlabeled images to a model that Triton serves.
# Inputs:
#    config: str [Default: '']
#    cores: float [Default: 4.0]
#    gpus: int [Default: 1.0]
#    memory: float [Default: 12.0]
#    nodes: int [Default: 1.0]
#    repo: str [Default: '']
#    revision: str [Default: 'HEAD']
#    settings: list [Default: []]
#    shards: list [Default: [0.0, 1.0, 2.0, 3.0]]
#    volume: str [Default: '/masksift']
#    volume_claim: str [Default: 'masksift']
# Outputs:
#    Output: system.Artifact
components:
  comp-condition-2:
    dag:
      tasks:
        deploy:
          cachingOptions: {}
          componentRef:
            name: comp-deploy
          inputs:
            artifacts:
              dataset:
                componentInputArtifact: pipelinechannel--ingest-dataset
              decision:
                componentInputArtifact: pipelinechannel--gate-decision
              onnx:
                componentInputArtifact: pipelinechannel--export-onnx
            parameters:
              config:
                componentInputParameter: pipelinechannel--fetch-deploy
              origin:
                componentInputParameter: pipelinechannel--fetch-origin
              volume:
                componentInputParameter: pipelinechannel--volume
          retryPolicy:
            backoffDuration: 5s
            backoffFactor: 2.0
            backoffMaxDuration: 7776000s
            maxRetryCount: 2
          taskInfo:
            name: deploy
    inputDefinitions:
      artifacts:
        pipelinechannel--export-onnx:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
        pipelinechannel--gate-decision:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        pipelinechannel--ingest-dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        pipelinechannel--fetch-deploy:
          parameterType: STRING
        pipelinechannel--fetch-origin:
          parameterType: STRUCT
        pipelinechannel--gate-Output:
          parameterType: BOOLEAN
        pipelinechannel--volume:
          parameterType: STRING
        pipelinechannel--volume_claim:
          parameterType: STRING
  comp-deploy:
    executorLabel: exec-deploy
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        decision:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        onnx:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
      parameters:
        config:
          parameterType: STRING
        origin:
          parameterType: STRUCT
        volume:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        receipt:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-export:
    executorLabel: exec-export
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
        pseudo_labels:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        config:
          parameterType: STRING
        gpus:
          parameterType: NUMBER_INTEGER
        volume:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        onnx:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
  comp-fetch:
    executorLabel: exec-fetch
    inputDefinitions:
      parameters:
        config:
          parameterType: STRING
        cores:
          parameterType: NUMBER_DOUBLE
        gpus:
          parameterType: NUMBER_INTEGER
        memory:
          parameterType: NUMBER_DOUBLE
        nodes:
          parameterType: NUMBER_INTEGER
        repo:
          parameterType: STRING
        revision:
          parameterType: STRING
        settings:
          parameterType: LIST
        shards:
          parameterType: LIST
        volume:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: LIST
        deploy:
          parameterType: STRING
        export:
          parameterType: STRING
        fingerprint:
          parameterType: STRING
        gate:
          parameterType: STRING
        ingest:
          parameterType: STRING
        origin:
          parameterType: STRUCT
        pseudo_label:
          parameterType: STRING
        start:
          parameterType: STRING
        train:
          parameterType: STRING
        trainer_cores:
          parameterType: STRING
        trainer_gpus:
          parameterType: STRING
        trainer_memory:
          parameterType: STRING
        validate:
          parameterType: STRING
        worker_cores:
          parameterType: STRING
        worker_gpus:
          parameterType: STRING
        worker_memory:
          parameterType: STRING
        worker_needs_gpus:
          parameterType: NUMBER_INTEGER
  comp-for-loop-1:
    dag:
      outputs:
        parameters:
          pipelinechannel--label-shard-Output:
            valueFromParameter:
              outputParameterKey: Output
              producerSubtask: label-shard
      tasks:
        label-shard:
          cachingOptions:
            enableCache: true
          componentRef:
            name: comp-label-shard
          inputs:
            artifacts:
              dataset:
                componentInputArtifact: pipelinechannel--ingest-dataset
            parameters:
              accelerator_count:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_gpus'']}}'
              cores:
                componentInputParameter: pipelinechannel--fetch-worker_cores
              cpu_request:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_cores'']}}'
              gpus:
                componentInputParameter: pipelinechannel--fetch-worker_gpus
              memory:
                componentInputParameter: pipelinechannel--fetch-worker_memory
              memory_request:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_memory'']}}'
              pipelinechannel--fetch-worker_cores:
                componentInputParameter: pipelinechannel--fetch-worker_cores
              pipelinechannel--fetch-worker_gpus:
                componentInputParameter: pipelinechannel--fetch-worker_gpus
              pipelinechannel--fetch-worker_memory:
                componentInputParameter: pipelinechannel--fetch-worker_memory
              shard:
                componentInputParameter: pipelinechannel--fetch-Output-loop-item
          retryPolicy:
            backoffDuration: 5s
            backoffFactor: 2.0
            backoffMaxDuration: 7776000s
            maxRetryCount: 2
          taskInfo:
            name: label-shard
    inputDefinitions:
      artifacts:
        pipelinechannel--ingest-dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        pipelinechannel--fetch-Output:
          parameterType: LIST
        pipelinechannel--fetch-Output-loop-item:
          parameterType: STRING
        pipelinechannel--fetch-worker_cores:
          parameterType: STRING
        pipelinechannel--fetch-worker_gpus:
          parameterType: STRING
        pipelinechannel--fetch-worker_memory:
          parameterType: STRING
        pipelinechannel--volume_claim:
          parameterType: STRING
    outputDefinitions:
      parameters:
        pipelinechannel--label-shard-Output:
          parameterType: LIST
  comp-gate:
    executorLabel: exec-gate
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
        onnx:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
        pseudo_labels:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        validation:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        config:
          parameterType: STRING
        gpus:
          parameterType: NUMBER_INTEGER
        volume:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        confusion:
          artifactType:
            schemaTitle: system.ClassificationMetrics
            schemaVersion: 0.0.1
        decision:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        report:
          artifactType:
            schemaTitle: system.HTML
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: BOOLEAN
  comp-ingest:
    executorLabel: exec-ingest
    inputDefinitions:
      parameters:
        config:
          parameterType: STRING
        fingerprint:
          parameterType: STRING
        volume:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
  comp-label-shard:
    executorLabel: exec-label-shard
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        cores:
          parameterType: STRING
        gpus:
          parameterType: STRING
        memory:
          parameterType: STRING
        shard:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: NUMBER_INTEGER
  comp-pseudo-label:
    executorLabel: exec-pseudo-label
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        config:
          parameterType: STRING
        gpus:
          parameterType: NUMBER_INTEGER
        shard_sizes:
          parameterType: LIST
        volume:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        pseudo_labels:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
  comp-train:
    executorLabel: exec-train
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        pseudo_labels:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        validation:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        config:
          parameterType: STRING
        cores:
          parameterType: NUMBER_DOUBLE
        gpus:
          parameterType: NUMBER_INTEGER
        image:
          parameterType: STRING
        memory:
          parameterType: NUMBER_DOUBLE
        nodes:
          parameterType: NUMBER_INTEGER
        start:
          parameterType: STRING
        volume:
          parameterType: STRING
        volume_claim:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
  comp-validate:
    executorLabel: exec-validate
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        pseudo_labels:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        config:
          parameterType: STRING
        volume:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        validation:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-deploy:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - deploy
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef deploy(\n    dataset: Input[Dataset],\n    onnx: Input[Model],\n\
          \    decision: Input[Artifact],\n    volume: str,\n    config: str,\n  \
          \  origin: dict[str, str],\n    receipt: Output[Artifact],\n) -> None:\n\
          \    \"\"\"Add the approved file to the Triton model repository, and see\
          \ that it is served.\"\"\"\n    from masksift.cluster.steps import perform_step,\
          \ step\n\n    with step(\"deploy\", config) as (settings, _):\n        version\
          \ = perform_step(\"deploy\", [dataset, onnx, decision], receipt, volume,\
          \ settings, origin=origin)\n    receipt.metadata[\"version\"] = version\n\
          \n"
        image: masksift:0.2.0
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
    exec-export:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - export
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef export(\n    dataset: Input[Dataset],\n    pseudo_labels: Input[Dataset],\n\
          \    model: Input[Model],\n    volume: str,\n    config: str,\n    gpus:\
          \ int,\n    onnx: Output[Model],\n) -> None:\n    \"\"\"Write the network\
          \ as ONNX.\"\"\"\n    from masksift.cluster.steps import perform_step, step\n\
          \n    with step(\"export\", config, gpus) as (settings, _):\n        perform_step(\"\
          export\", [dataset, pseudo_labels, model], onnx, volume, settings)\n\n"
        image: masksift:0.2.0
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_gpus'']}}'
            resourceType: nvidia.com/gpu
            type: nvidia.com/gpu
          resourceCpuRequest: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_cores'']}}'
          resourceMemoryRequest: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_memory'']}}'
    exec-fetch:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - fetch
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef fetch(\n    repo: str,\n    revision: str,\n    config: str,\n\
          \    settings: list[str],\n    volume: str,\n    shards: list[int],\n  \
          \  nodes: int,\n    gpus: int,\n    cores: float,\n    memory: float,\n\
          ) -> NamedTuple(  # type: ignore[valid-type]\n    \"Outputs\",\n    fingerprint=str,\n\
          \    start=str,\n    origin=dict[str, str],\n    Output=list[str],  # the\
          \ shards. kfp's local runner loops over no output of another name\n    worker_needs_gpus=int,\n\
          \    worker_cores=str,\n    worker_memory=str,\n    worker_gpus=str,\n \
          \   trainer_cores=str,\n    trainer_memory=str,\n    trainer_gpus=str,\n\
          \    ingest=str,\n    pseudo_label=str,\n    validate=str,\n    train=str,\n\
          \    export=str,\n    gate=str,\n    deploy=str,\n):\n    \"\"\"Pull a revision's\
          \ data, and give each later step its settings and its share of the cluster.\"\
          \"\"\n    from pathlib import Path\n\n    from masksift.cluster.preparation\
          \ import prepare\n    from masksift.cluster.resources import Resources\n\
          \    from masksift.cluster.steps import step\n    from masksift.storage.run_folder\
          \ import STAGES\n\n    with step(\"fetch\", \"\"):\n        resources =\
          \ Resources(nodes, gpus, cores, memory)\n        prepared = prepare(repo,\
          \ revision, Path(volume), config, settings, gpus)\n    return (\n      \
          \  prepared.fingerprint,\n        prepared.start,\n        prepared.origin,\n\
          \        prepared.shards(len(shards)),\n        prepared.worker_needs_gpus,\n\
          \        *resources.worker,\n        *resources.training_step,\n       \
          \ *map(prepared.settings_of, STAGES[:-1]),\n        prepared.config.model_dump_json(),\
          \  # deploy records all of it\n    )\n\n"
        image: masksift:0.2.0
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
    exec-gate:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - gate
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef gate(\n    dataset: Input[Dataset],\n    pseudo_labels: Input[Dataset],\n\
          \    validation: Input[Artifact],\n    model: Input[Model],\n    onnx: Input[Model],\n\
          \    volume: str,\n    config: str,\n    gpus: int,\n    decision: Output[Artifact],\n\
          \    metrics: Output[Metrics],\n    confusion: Output[ClassificationMetrics],\n\
          \    report: Output[HTML],\n) -> bool:\n    \"\"\"Score the ONNX file, and\
          \ return whether it may be deployed.\"\"\"\n    from pathlib import Path\n\
          \n    from masksift.cluster.steps import perform_step, step\n    from masksift.cluster.volume\
          \ import publish_run\n    from masksift.evaluation.decision import REPORT_FILE\n\
          \    from masksift.storage.run_folder import STAGES\n\n    inputs = [dataset,\
          \ pseudo_labels, validation, model, onnx]\n    with step(\"gate\", config,\
          \ gpus) as (settings, monitoring):\n        print(verdict := perform_step(\"\
          gate\", inputs, decision, volume, settings))\n        monitoring.gate(Path(model.path),\
          \ Path(decision.path))\n        artifacts = zip(STAGES, [*inputs, decision],\
          \ strict=False)\n        publish_run({stage: Path(artifact.path) for stage,\
          \ artifact in artifacts}, Path(volume))\n    Path(report.path).write_bytes((Path(decision.path)\
          \ / REPORT_FILE).read_bytes())\n    for name, value in verdict.metrics().items():\n\
          \        if isinstance(value, float):\n            metrics.log_metric(name,\
          \ value)\n    if verdict.confusion:\n        confusion.log_confusion_matrix(verdict.candidate.classes,\
          \ verdict.confusion)\n    return verdict.approved\n\n"
        image: masksift:0.2.0
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_gpus'']}}'
            resourceType: nvidia.com/gpu
            type: nvidia.com/gpu
          resourceCpuRequest: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_cores'']}}'
          resourceMemoryRequest: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_memory'']}}'
    exec-ingest:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - ingest
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef ingest(fingerprint: str, volume: str, config: str, dataset: Output[Dataset])\
          \ -> None:\n    \"\"\"Read and check the sources. `fingerprint` keys the\
          \ cache of this step, and through it of the later ones.\"\"\"\n    from\
          \ masksift.cluster.steps import perform_step, step\n\n    with step(\"ingest\"\
          , config) as (settings, _):\n        perform_step(\"ingest\", [], dataset,\
          \ volume, settings)\n    dataset.metadata[\"fingerprint\"] = fingerprint\n\
          \n"
        image: masksift:0.2.0
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
    exec-label-shard:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - label_shard
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef label_shard(dataset: Input[Dataset], shard: str, cores: str,\
          \ memory: str, gpus: str) -> int:\n    \"\"\"Cut out the boxes of one share\
          \ of the images, into the cache on the volume. Returns the number of images.\n\
          \n    The last three are inputs only because kfp otherwise fails to pass\
          \ a resource request into a loop.\n    \"\"\"\n    from pathlib import Path\n\
          \n    from masksift.cluster.preparation import Shard\n    from masksift.cluster.steps\
          \ import step\n    from masksift.stages.pseudo_label import label_shard\n\
          \n    own = Shard.model_validate_json(shard)\n    with step(f\"label_shard_{own.index}\"\
          , own.settings, own.gpus) as (settings, _):\n        return label_shard(Path(dataset.path),\
          \ settings.pseudo_label, own.index, own.count)\n\n"
        image: masksift:0.2.0
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_gpus'']}}'
            resourceType: nvidia.com/gpu
            type: nvidia.com/gpu
          resourceCpuRequest: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_cores'']}}'
          resourceMemoryRequest: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_memory'']}}'
    exec-pseudo-label:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - pseudo_label
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef pseudo_label(\n    dataset: Input[Dataset], volume: str, config:\
          \ str, gpus: int, shard_sizes: list[int], pseudo_labels: Output[Dataset]\n\
          ) -> None:\n    \"\"\"Compose the shards' cut-outs into pseudo-labels, and\
          \ measure them.\"\"\"\n    from masksift.cluster.steps import perform_step,\
          \ step\n\n    with step(\"pseudo_label\", config, gpus) as (settings, _):\n\
          \        perform_step(\"pseudo_label\", [dataset], pseudo_labels, volume,\
          \ settings)\n    pseudo_labels.metadata[\"shard_sizes\"] = shard_sizes\n\
          \n"
        image: masksift:0.2.0
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_gpus'']}}'
            resourceType: nvidia.com/gpu
            type: nvidia.com/gpu
          resourceCpuRequest: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_cores'']}}'
          resourceMemoryRequest: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_memory'']}}'
    exec-train:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - train
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef train(\n    dataset: Input[Dataset],\n    pseudo_labels: Input[Dataset],\n\
          \    validation: Input[Artifact],\n    config: str,\n    start: str,\n \
          \   volume: str,\n    volume_claim: str,\n    image: str,\n    nodes: int,\n\
          \    gpus: int,\n    cores: float,\n    memory: float,\n    model: Output[Model],\n\
          ) -> None:\n    \"\"\"Train the network: in this pod, under torchrun if\
          \ it has several GPUs, or as a TrainJob on several nodes.\n\n    `start`\
          \ keys the cache of this step by the network that it goes on from.\n   \
          \ \"\"\"\n    from pathlib import Path\n\n    from masksift.cluster.launch\
          \ import train_on\n    from masksift.cluster.resources import Cluster, Resources\n\
          \    from masksift.cluster.steps import step\n\n    with step(\"train\"\
          , config) as (settings, _):\n        train_on(\n            Cluster(Path(volume),\
          \ volume_claim, image, Resources(nodes, gpus, cores, memory)),\n       \
          \     (Path(dataset.path), Path(pseudo_labels.path), Path(validation.path)),\n\
          \            Path(model.path),\n            settings,\n        )\n\n"
        image: masksift:0.2.0
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--fetch-trainer_gpus'']}}'
            resourceType: nvidia.com/gpu
            type: nvidia.com/gpu
          resourceCpuRequest: '{{$.inputs.parameters[''pipelinechannel--fetch-trainer_cores'']}}'
          resourceMemoryRequest: '{{$.inputs.parameters[''pipelinechannel--fetch-trainer_memory'']}}'
    exec-validate:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - validate
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef validate(\n    dataset: Input[Dataset], pseudo_labels: Input[Dataset],\
          \ volume: str, config: str, validation: Output[Artifact]\n) -> None:\n \
          \   \"\"\"Check the sources and their pseudo-labels with Great Expectations.\"\
          \"\"\n    from masksift.cluster.steps import perform_step, step\n\n    with\
          \ step(\"validate\", config) as (settings, _):\n        perform_step(\"\
          validate\", [dataset, pseudo_labels], validation, volume, settings)\n\n"
        image: masksift:0.2.0
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
pipelineInfo:
  description: From masks, boxes and unlabeled images to a model that Triton serves.
  name: masksift
root:
  dag:
    outputs:
      artifacts:
        Output:
          artifactSelectors:
          - outputArtifactKey: decision
            producerSubtask: gate
    tasks:
      condition-2:
        componentRef:
          name: comp-condition-2
        dependentTasks:
        - export
        - fetch
        - gate
        - ingest
        inputs:
          artifacts:
            pipelinechannel--export-onnx:
              taskOutputArtifact:
                outputArtifactKey: onnx
                producerTask: export
            pipelinechannel--gate-decision:
              taskOutputArtifact:
                outputArtifactKey: decision
                producerTask: gate
            pipelinechannel--ingest-dataset:
              taskOutputArtifact:
                outputArtifactKey: dataset
                producerTask: ingest
          parameters:
            pipelinechannel--fetch-deploy:
              taskOutputParameter:
                outputParameterKey: deploy
                producerTask: fetch
            pipelinechannel--fetch-origin:
              taskOutputParameter:
                outputParameterKey: origin
                producerTask: fetch
            pipelinechannel--gate-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: gate
            pipelinechannel--volume:
              componentInputParameter: volume
            pipelinechannel--volume_claim:
              componentInputParameter: volume_claim
        taskInfo:
          name: approved
        triggerPolicy:
          condition: inputs.parameter_values['pipelinechannel--gate-Output'] == true
      export:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-export
        dependentTasks:
        - fetch
        - ingest
        - pseudo-label
        - train
        inputs:
          artifacts:
            dataset:
              taskOutputArtifact:
                outputArtifactKey: dataset
                producerTask: ingest
            model:
              taskOutputArtifact:
                outputArtifactKey: model
                producerTask: train
            pseudo_labels:
              taskOutputArtifact:
                outputArtifactKey: pseudo_labels
                producerTask: pseudo-label
          parameters:
            accelerator_count:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_gpus'']}}'
            config:
              taskOutputParameter:
                outputParameterKey: export
                producerTask: fetch
            cpu_request:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_cores'']}}'
            gpus:
              taskOutputParameter:
                outputParameterKey: worker_needs_gpus
                producerTask: fetch
            memory_request:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_memory'']}}'
            pipelinechannel--fetch-worker_cores:
              taskOutputParameter:
                outputParameterKey: worker_cores
                producerTask: fetch
            pipelinechannel--fetch-worker_gpus:
              taskOutputParameter:
                outputParameterKey: worker_gpus
                producerTask: fetch
            pipelinechannel--fetch-worker_memory:
              taskOutputParameter:
                outputParameterKey: worker_memory
                producerTask: fetch
            volume:
              componentInputParameter: volume
        retryPolicy:
          backoffDuration: 5s
          backoffFactor: 2.0
          backoffMaxDuration: 7776000s
          maxRetryCount: 2
        taskInfo:
          name: export
      fetch:
        cachingOptions: {}
        componentRef:
          name: comp-fetch
        inputs:
          parameters:
            config:
              componentInputParameter: config
            cores:
              componentInputParameter: cores
            gpus:
              componentInputParameter: gpus
            memory:
              componentInputParameter: memory
            nodes:
              componentInputParameter: nodes
            repo:
              componentInputParameter: repo
            revision:
              componentInputParameter: revision
            settings:
              componentInputParameter: settings
            shards:
              componentInputParameter: shards
            volume:
              componentInputParameter: volume
        retryPolicy:
          backoffDuration: 5s
          backoffFactor: 2.0
          backoffMaxDuration: 7776000s
          maxRetryCount: 2
        taskInfo:
          name: fetch
      for-loop-1:
        componentRef:
          name: comp-for-loop-1
        dependentTasks:
        - fetch
        - ingest
        inputs:
          artifacts:
            pipelinechannel--ingest-dataset:
              taskOutputArtifact:
                outputArtifactKey: dataset
                producerTask: ingest
          parameters:
            pipelinechannel--fetch-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: fetch
            pipelinechannel--fetch-worker_cores:
              taskOutputParameter:
                outputParameterKey: worker_cores
                producerTask: fetch
            pipelinechannel--fetch-worker_gpus:
              taskOutputParameter:
                outputParameterKey: worker_gpus
                producerTask: fetch
            pipelinechannel--fetch-worker_memory:
              taskOutputParameter:
                outputParameterKey: worker_memory
                producerTask: fetch
            pipelinechannel--volume_claim:
              componentInputParameter: volume_claim
        parameterIterator:
          itemInput: pipelinechannel--fetch-Output-loop-item
          items:
            inputParameter: pipelinechannel--fetch-Output
        taskInfo:
          name: shards
      gate:
        cachingOptions: {}
        componentRef:
          name: comp-gate
        dependentTasks:
        - export
        - fetch
        - ingest
        - pseudo-label
        - train
        - validate
        inputs:
          artifacts:
            dataset:
              taskOutputArtifact:
                outputArtifactKey: dataset
                producerTask: ingest
            model:
              taskOutputArtifact:
                outputArtifactKey: model
                producerTask: train
            onnx:
              taskOutputArtifact:
                outputArtifactKey: onnx
                producerTask: export
            pseudo_labels:
              taskOutputArtifact:
                outputArtifactKey: pseudo_labels
                producerTask: pseudo-label
            validation:
              taskOutputArtifact:
                outputArtifactKey: validation
                producerTask: validate
          parameters:
            accelerator_count:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_gpus'']}}'
            config:
              taskOutputParameter:
                outputParameterKey: gate
                producerTask: fetch
            cpu_request:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_cores'']}}'
            gpus:
              taskOutputParameter:
                outputParameterKey: worker_needs_gpus
                producerTask: fetch
            memory_request:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_memory'']}}'
            pipelinechannel--fetch-worker_cores:
              taskOutputParameter:
                outputParameterKey: worker_cores
                producerTask: fetch
            pipelinechannel--fetch-worker_gpus:
              taskOutputParameter:
                outputParameterKey: worker_gpus
                producerTask: fetch
            pipelinechannel--fetch-worker_memory:
              taskOutputParameter:
                outputParameterKey: worker_memory
                producerTask: fetch
            volume:
              componentInputParameter: volume
        retryPolicy:
          backoffDuration: 5s
          backoffFactor: 2.0
          backoffMaxDuration: 7776000s
          maxRetryCount: 2
        taskInfo:
          name: gate
      ingest:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-ingest
        dependentTasks:
        - fetch
        inputs:
          parameters:
            config:
              taskOutputParameter:
                outputParameterKey: ingest
                producerTask: fetch
            fingerprint:
              taskOutputParameter:
                outputParameterKey: fingerprint
                producerTask: fetch
            volume:
              componentInputParameter: volume
        retryPolicy:
          backoffDuration: 5s
          backoffFactor: 2.0
          backoffMaxDuration: 7776000s
          maxRetryCount: 2
        taskInfo:
          name: ingest
      pseudo-label:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-pseudo-label
        dependentTasks:
        - fetch
        - for-loop-1
        - ingest
        inputs:
          artifacts:
            dataset:
              taskOutputArtifact:
                outputArtifactKey: dataset
                producerTask: ingest
          parameters:
            accelerator_count:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_gpus'']}}'
            config:
              taskOutputParameter:
                outputParameterKey: pseudo_label
                producerTask: fetch
            cpu_request:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_cores'']}}'
            gpus:
              taskOutputParameter:
                outputParameterKey: worker_needs_gpus
                producerTask: fetch
            memory_request:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--fetch-worker_memory'']}}'
            pipelinechannel--fetch-worker_cores:
              taskOutputParameter:
                outputParameterKey: worker_cores
                producerTask: fetch
            pipelinechannel--fetch-worker_gpus:
              taskOutputParameter:
                outputParameterKey: worker_gpus
                producerTask: fetch
            pipelinechannel--fetch-worker_memory:
              taskOutputParameter:
                outputParameterKey: worker_memory
                producerTask: fetch
            shard_sizes:
              taskOutputParameter:
                outputParameterKey: pipelinechannel--label-shard-Output
                producerTask: for-loop-1
            volume:
              componentInputParameter: volume
        retryPolicy:
          backoffDuration: 5s
          backoffFactor: 2.0
          backoffMaxDuration: 7776000s
          maxRetryCount: 2
        taskInfo:
          name: pseudo-label
      train:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-train
        dependentTasks:
        - fetch
        - ingest
        - pseudo-label
        - validate
        inputs:
          artifacts:
            dataset:
              taskOutputArtifact:
                outputArtifactKey: dataset
                producerTask: ingest
            pseudo_labels:
              taskOutputArtifact:
                outputArtifactKey: pseudo_labels
                producerTask: pseudo-label
            validation:
              taskOutputArtifact:
                outputArtifactKey: validation
                producerTask: validate
          parameters:
            accelerator_count:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--fetch-trainer_gpus'']}}'
            config:
              taskOutputParameter:
                outputParameterKey: train
                producerTask: fetch
            cores:
              componentInputParameter: cores
            cpu_request:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--fetch-trainer_cores'']}}'
            gpus:
              componentInputParameter: gpus
            image:
              runtimeValue:
                constant: masksift:0.2.0
            memory:
              componentInputParameter: memory
            memory_request:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--fetch-trainer_memory'']}}'
            nodes:
              componentInputParameter: nodes
            pipelinechannel--fetch-trainer_cores:
              taskOutputParameter:
                outputParameterKey: trainer_cores
                producerTask: fetch
            pipelinechannel--fetch-trainer_gpus:
              taskOutputParameter:
                outputParameterKey: trainer_gpus
                producerTask: fetch
            pipelinechannel--fetch-trainer_memory:
              taskOutputParameter:
                outputParameterKey: trainer_memory
                producerTask: fetch
            start:
              taskOutputParameter:
                outputParameterKey: start
                producerTask: fetch
            volume:
              componentInputParameter: volume
            volume_claim:
              componentInputParameter: volume_claim
        retryPolicy:
          backoffDuration: 5s
          backoffFactor: 2.0
          backoffMaxDuration: 7776000s
          maxRetryCount: 2
        taskInfo:
          name: train
      validate:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-validate
        dependentTasks:
        - fetch
        - ingest
        - pseudo-label
        inputs:
          artifacts:
            dataset:
              taskOutputArtifact:
                outputArtifactKey: dataset
                producerTask: ingest
            pseudo_labels:
              taskOutputArtifact:
                outputArtifactKey: pseudo_labels
                producerTask: pseudo-label
          parameters:
            config:
              taskOutputParameter:
                outputParameterKey: validate
                producerTask: fetch
            volume:
              componentInputParameter: volume
        retryPolicy:
          backoffDuration: 5s
          backoffFactor: 2.0
          backoffMaxDuration: 7776000s
          maxRetryCount: 2
        taskInfo:
          name: validate
  inputDefinitions:
    parameters:
      config:
        defaultValue: ''
        description: YAML to use in place of the revision's params.yaml.
        isOptional: true
        parameterType: STRING
      cores:
        defaultValue: 4.0
        description: What each step that runs a network asks for. Training asks for
          this much for each GPU.
        isOptional: true
        parameterType: NUMBER_DOUBLE
      gpus:
        defaultValue: 1.0
        description: GPUs of each training node.
        isOptional: true
        parameterType: NUMBER_INTEGER
      memory:
        defaultValue: 12.0
        description: Likewise, in GiB.
        isOptional: true
        parameterType: NUMBER_DOUBLE
      nodes:
        defaultValue: 1.0
        description: Above 1, training is a Kubeflow Trainer TrainJob.
        isOptional: true
        parameterType: NUMBER_INTEGER
      repo:
        defaultValue: ''
        description: The git URL of a DVC repository. Without one, sources are paths
          on the volume.
        isOptional: true
        parameterType: STRING
      revision:
        defaultValue: HEAD
        description: A branch, tag or commit.
        isOptional: true
        parameterType: STRING
      settings:
        defaultValue: []
        description: Changes to it, each as KEY=VALUE.
        isOptional: true
        parameterType: LIST
      shards:
        defaultValue:
        - 0.0
        - 1.0
        - 2.0
        - 3.0
        description: A number for each pod that shares the pseudo-labelling.
        isOptional: true
        parameterType: LIST
      volume:
        defaultValue: /masksift
        description: Where it is mounted. Only a local run changes this.
        isOptional: true
        parameterType: STRING
      volume_claim:
        defaultValue: masksift
        description: The ReadWriteMany claim that holds data, caches and the model
          repository.
        isOptional: true
        parameterType: STRING
  outputDefinitions:
    artifacts:
      Output:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
schemaVersion: 2.1.0
sdkVersion: kfp-2.17.3
---
platforms:
  kubernetes:
    deploymentSpec:
      executors:
        exec-deploy:
          pvcMount:
          - componentInputParameter: pipelinechannel--volume_claim
            mountPath: /masksift
            pvcNameParameter:
              componentInputParameter: pipelinechannel--volume_claim
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: AWS_DEFAULT_REGION
              secretKey: AWS_DEFAULT_REGION
            - envVar: AWS_ENDPOINT_URL
              secretKey: AWS_ENDPOINT_URL
            optional: true
            secretName: masksift-s3
            secretNameParameter:
              runtimeValue:
                constant: masksift-s3
          secretAsVolume:
          - mountPath: /var/run/masksift-tls
            optional: true
            secretName: masksift-client-tls
            secretNameParameter:
              runtimeValue:
                constant: masksift-client-tls
          securityContext:
            runAsNonRoot: true
            runAsUser: '10001'
        exec-export:
          emptyDirMounts:
          - medium: Memory
            mountPath: /dev/shm
            volumeName: shared-memory
          pvcMount:
          - componentInputParameter: volume_claim
            mountPath: /masksift
            pvcNameParameter:
              componentInputParameter: volume_claim
          secretAsEnv:
          - keyToEnv:
            - envVar: HF_TOKEN
              secretKey: HF_TOKEN
            - envVar: HF_ENDPOINT
              secretKey: HF_ENDPOINT
            - envVar: HF_HUB_OFFLINE
              secretKey: HF_HUB_OFFLINE
            optional: true
            secretName: masksift-huggingface
            secretNameParameter:
              runtimeValue:
                constant: masksift-huggingface
          securityContext:
            runAsNonRoot: true
            runAsUser: '10001'
        exec-fetch:
          pvcMount:
          - componentInputParameter: volume_claim
            mountPath: /masksift
            pvcNameParameter:
              componentInputParameter: volume_claim
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: AWS_DEFAULT_REGION
              secretKey: AWS_DEFAULT_REGION
            - envVar: AWS_ENDPOINT_URL
              secretKey: AWS_ENDPOINT_URL
            optional: true
            secretName: masksift-s3
            secretNameParameter:
              runtimeValue:
                constant: masksift-s3
          secretAsVolume:
          - mountPath: /var/run/masksift-git
            optional: true
            secretName: masksift-git
            secretNameParameter:
              runtimeValue:
                constant: masksift-git
          securityContext:
            runAsNonRoot: true
            runAsUser: '10001'
        exec-gate:
          pvcMount:
          - componentInputParameter: volume_claim
            mountPath: /masksift
            pvcNameParameter:
              componentInputParameter: volume_claim
          securityContext:
            runAsNonRoot: true
            runAsUser: '10001'
        exec-ingest:
          pvcMount:
          - componentInputParameter: volume_claim
            mountPath: /masksift
            pvcNameParameter:
              componentInputParameter: volume_claim
          securityContext:
            runAsNonRoot: true
            runAsUser: '10001'
        exec-label-shard:
          emptyDirMounts:
          - medium: Memory
            mountPath: /dev/shm
            volumeName: shared-memory
          pvcMount:
          - componentInputParameter: pipelinechannel--volume_claim
            mountPath: /masksift
            pvcNameParameter:
              componentInputParameter: pipelinechannel--volume_claim
          secretAsEnv:
          - keyToEnv:
            - envVar: HF_TOKEN
              secretKey: HF_TOKEN
            - envVar: HF_ENDPOINT
              secretKey: HF_ENDPOINT
            - envVar: HF_HUB_OFFLINE
              secretKey: HF_HUB_OFFLINE
            optional: true
            secretName: masksift-huggingface
            secretNameParameter:
              runtimeValue:
                constant: masksift-huggingface
          securityContext:
            runAsNonRoot: true
            runAsUser: '10001'
        exec-pseudo-label:
          emptyDirMounts:
          - medium: Memory
            mountPath: /dev/shm
            volumeName: shared-memory
          pvcMount:
          - componentInputParameter: volume_claim
            mountPath: /masksift
            pvcNameParameter:
              componentInputParameter: volume_claim
          secretAsEnv:
          - keyToEnv:
            - envVar: HF_TOKEN
              secretKey: HF_TOKEN
            - envVar: HF_ENDPOINT
              secretKey: HF_ENDPOINT
            - envVar: HF_HUB_OFFLINE
              secretKey: HF_HUB_OFFLINE
            optional: true
            secretName: masksift-huggingface
            secretNameParameter:
              runtimeValue:
                constant: masksift-huggingface
          securityContext:
            runAsNonRoot: true
            runAsUser: '10001'
        exec-train:
          emptyDirMounts:
          - medium: Memory
            mountPath: /dev/shm
            volumeName: shared-memory
          pvcMount:
          - componentInputParameter: volume_claim
            mountPath: /masksift
            pvcNameParameter:
              componentInputParameter: volume_claim
          secretAsEnv:
          - keyToEnv:
            - envVar: HF_TOKEN
              secretKey: HF_TOKEN
            - envVar: HF_ENDPOINT
              secretKey: HF_ENDPOINT
            - envVar: HF_HUB_OFFLINE
              secretKey: HF_HUB_OFFLINE
            optional: true
            secretName: masksift-huggingface
            secretNameParameter:
              runtimeValue:
                constant: masksift-huggingface
          securityContext:
            runAsNonRoot: true
            runAsUser: '10001'
        exec-validate:
          pvcMount:
          - componentInputParameter: volume_claim
            mountPath: /masksift
            pvcNameParameter:
              componentInputParameter: volume_claim
          securityContext:
            runAsNonRoot: true
            runAsUser: '10001'
