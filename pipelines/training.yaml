# PIPELINE DEFINITION
# Name: masksift
# Description: From masks, boxes and unlabeled images to a model that Triton serves.
# Inputs:
#    config: str [Default: '']
#    gpus: int [Default: 1.0]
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
            backoffMaxDuration: 3600s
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
      parameters:
        config:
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
        gpus:
          parameterType: NUMBER_INTEGER
        nodes:
          parameterType: NUMBER_INTEGER
        repo:
          parameterType: STRING
        revision:
          parameterType: STRING
        settings:
          parameterType: LIST
        volume:
          parameterType: STRING
    outputDefinitions:
      parameters:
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
        labeler_gpus:
          parameterType: NUMBER_INTEGER
        origin:
          parameterType: STRUCT
        pod_gpus:
          parameterType: NUMBER_INTEGER
        pseudo_label:
          parameterType: STRING
        train:
          parameterType: STRING
        validate:
          parameterType: STRING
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
                  constant: '{{$.inputs.parameters[''pipelinechannel--fetch-labeler_gpus'']}}'
              gpus:
                componentInputParameter: pipelinechannel--fetch-labeler_gpus
              pipelinechannel--fetch-labeler_gpus:
                componentInputParameter: pipelinechannel--fetch-labeler_gpus
              shard:
                componentInputParameter: pipelinechannel--shards-loop-item
              shards:
                componentInputParameter: pipelinechannel--shards
          retryPolicy:
            backoffDuration: 5s
            backoffFactor: 2.0
            backoffMaxDuration: 3600s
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
        pipelinechannel--fetch-labeler_gpus:
          parameterType: NUMBER_INTEGER
        pipelinechannel--shards:
          parameterType: LIST
        pipelinechannel--shards-loop-item:
          parameterType: NUMBER_INTEGER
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
        labelling:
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
        gpus:
          parameterType: NUMBER_INTEGER
        shard:
          parameterType: NUMBER_INTEGER
        shards:
          parameterType: LIST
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
        shard_sizes:
          parameterType: LIST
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
        gpus:
          parameterType: NUMBER_INTEGER
        image:
          parameterType: STRING
        nodes:
          parameterType: NUMBER_INTEGER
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
          \ that it is served.\"\"\"\n    from pathlib import Path\n\n    from masksift.cluster.steps\
          \ import step\n    from masksift.run_folder import RunFolder\n    from masksift.stages.deploy\
          \ import deploy\n\n    inputs = Path(dataset.path), Path(onnx.path), Path(decision.path),\
          \ RunFolder(Path(volume)).repository\n    with step(\"deploy\", config)\
          \ as (settings, _):\n        receipt.metadata[\"version\"] = deploy(*inputs,\
          \ Path(receipt.path), settings, origin)\n\n"
        image: masksift:0.1.0
        resources:
          cpuRequest: 2.0
          memoryRequest: 4.294967296
          resourceCpuRequest: '2'
          resourceMemoryRequest: 4Gi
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
          \ *\n\ndef export(dataset: Input[Dataset], model: Input[Model], config:\
          \ str, onnx: Output[Model]) -> None:\n    \"\"\"Write the network as ONNX.\"\
          \"\"\n    from pathlib import Path\n\n    from masksift.cluster.steps import\
          \ step\n    from masksift.stages.export import export\n\n    with step(\"\
          export\", config) as (settings, _):\n        export(Path(dataset.path),\
          \ Path(model.path), Path(onnx.path), settings.export)\n\n"
        image: masksift:0.1.0
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--fetch-labeler_gpus'']}}'
            resourceType: nvidia.com/gpu
            type: nvidia.com/gpu
          cpuRequest: 2.0
          memoryRequest: 8.589934592
          resourceCpuRequest: '2'
          resourceMemoryRequest: 8Gi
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
          \ *\n\ndef fetch(repo: str, revision: str, config: str, settings: list[str],\
          \ volume: str, nodes: int, gpus: int) -> NamedTuple(  # type: ignore[valid-type]\n\
          \    \"Outputs\",\n    fingerprint=str,\n    origin=dict[str, str],\n  \
          \  pod_gpus=int,\n    labeler_gpus=int,\n    ingest=str,\n    pseudo_label=str,\n\
          \    validate=str,\n    train=str,\n    export=str,\n    gate=str,\n   \
          \ deploy=str,\n):\n    \"\"\"Pull a revision's data, and give each later\
          \ step its settings.\"\"\"\n    from pathlib import Path\n\n    from masksift.cluster.preparation\
          \ import prepare\n    from masksift.cluster.steps import step\n    from\
          \ masksift.run_folder import STAGES\n\n    with step(\"fetch\", \"\"):\n\
          \        prepared = prepare(repo, revision, Path(volume), config, settings)\n\
          \    resources = gpus if nodes == 1 else 0, min(gpus, 1)  # a TrainJob brings\
          \ its own GPUs\n    whole = prepared.config.model_dump_json()  # deploy\
          \ records all of it\n    return prepared.fingerprint, prepared.origin, *resources,\
          \ *map(prepared.settings_of, STAGES[:-1]), whole\n\n"
        image: masksift:0.1.0
        resources:
          cpuRequest: 4.0
          memoryRequest: 4.294967296
          resourceCpuRequest: '4'
          resourceMemoryRequest: 4Gi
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
          \    volume: str,\n    config: str,\n    decision: Output[Artifact],\n \
          \   metrics: Output[Metrics],\n    confusion: Output[ClassificationMetrics],\n\
          \    report: Output[HTML],\n) -> bool:\n    \"\"\"Score the ONNX file, and\
          \ return whether it may be deployed.\"\"\"\n    from pathlib import Path\n\
          \n    from masksift.cluster.steps import step\n    from masksift.reporting.decision\
          \ import REPORT_FILE\n    from masksift.run_folder import RunFolder\n  \
          \  from masksift.stages.gate import gate\n\n    inputs = Path(dataset.path),\
          \ Path(pseudo_labels.path), Path(validation.path), Path(model.path), Path(onnx.path)\n\
          \    with step(\"gate\", config) as (settings, monitoring):\n        verdict\
          \ = gate(*inputs, RunFolder(Path(volume)).repository, Path(decision.path),\
          \ settings.gate)\n        monitoring.gate(verdict.metrics())\n    Path(report.path).write_bytes((Path(decision.path)\
          \ / REPORT_FILE).read_bytes())\n    for name, value in verdict.metrics().items():\n\
          \        if isinstance(value, float):\n            metrics.log_metric(name,\
          \ value)\n    if verdict.confusion:\n        confusion.log_confusion_matrix(verdict.candidate.classes,\
          \ verdict.confusion)\n    return verdict.approved\n\n"
        image: masksift:0.1.0
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--fetch-labeler_gpus'']}}'
            resourceType: nvidia.com/gpu
            type: nvidia.com/gpu
          cpuRequest: 4.0
          memoryRequest: 8.589934592
          resourceCpuRequest: '4'
          resourceMemoryRequest: 8Gi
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
          \ *\n\ndef ingest(fingerprint: str, volume: str, config: str, labelling:\
          \ str, dataset: Output[Dataset]) -> None:\n    \"\"\"Read and check the\
          \ sources. `fingerprint` keys the cache of this step, and through it of\
          \ the later ones.\"\"\"\n    from pathlib import Path\n\n    from masksift.cluster.steps\
          \ import step\n    from masksift.run_folder import RunFolder\n    from masksift.stages.ingest\
          \ import ingest\n\n    with step(\"ingest\", config) as (settings, _):\n\
          \        ingest(RunFolder(Path(volume)).repository, Path(dataset.path),\
          \ settings.data, settings.checks)\n    # For the shards: kfp's local runner\
          \ overwrites any step's parameter that enters a loop, but not its artifacts.\n\
          \    dataset.metadata.update(fingerprint=fingerprint, labelling=labelling)\n\
          \n"
        image: masksift:0.1.0
        resources:
          cpuRequest: 1.0
          memoryRequest: 4.294967296
          resourceCpuRequest: '1'
          resourceMemoryRequest: 4Gi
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
          \ *\n\ndef label_shard(dataset: Input[Dataset], shard: int, shards: list[int],\
          \ gpus: int) -> int:\n    \"\"\"Cut out the boxes of one share of the images,\
          \ into the cache on the volume. Returns the number of images.\n\n    `gpus`\
          \ is an input only because kfp otherwise fails to pass a resource request\
          \ into a loop.\n    \"\"\"\n    from pathlib import Path\n\n    from masksift.cluster.steps\
          \ import step\n    from masksift.stages.pseudo_label import label_shard\n\
          \n    with step(f\"label_shard_{shard}\", dataset.metadata[\"labelling\"\
          ]) as (settings, _):\n        return label_shard(Path(dataset.path), settings.pseudo_label,\
          \ shards.index(shard), len(shards))\n\n"
        image: masksift:0.1.0
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--fetch-labeler_gpus'']}}'
            resourceType: nvidia.com/gpu
            type: nvidia.com/gpu
          cpuRequest: 4.0
          memoryRequest: 8.589934592
          resourceCpuRequest: '4'
          resourceMemoryRequest: 8Gi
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
          \ *\n\ndef pseudo_label(dataset: Input[Dataset], config: str, shard_sizes:\
          \ list[int], pseudo_labels: Output[Dataset]) -> None:\n    \"\"\"Compose\
          \ the shards' cut-outs into pseudo-labels, and measure them.\"\"\"\n   \
          \ from pathlib import Path\n\n    from masksift.cluster.steps import step\n\
          \    from masksift.stages.pseudo_label import pseudo_label\n\n    with step(\"\
          pseudo_label\", config) as (settings, _):\n        pseudo_label(Path(dataset.path),\
          \ Path(pseudo_labels.path), settings.pseudo_label)\n    pseudo_labels.metadata[\"\
          shard_sizes\"] = shard_sizes\n\n"
        image: masksift:0.1.0
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--fetch-labeler_gpus'']}}'
            resourceType: nvidia.com/gpu
            type: nvidia.com/gpu
          cpuRequest: 4.0
          memoryRequest: 8.589934592
          resourceCpuRequest: '4'
          resourceMemoryRequest: 8Gi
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
          \    validation: Input[Artifact],\n    config: str,\n    volume: str,\n\
          \    volume_claim: str,\n    image: str,\n    nodes: int,\n    gpus: int,\n\
          \    model: Output[Model],\n) -> None:\n    \"\"\"Train the network: in\
          \ this pod, under torchrun if it has several GPUs, or as a TrainJob on several\
          \ nodes.\"\"\"\n    from pathlib import Path\n\n    from masksift.cluster.launch\
          \ import Cluster, train_on\n    from masksift.cluster.steps import step\n\
          \n    with step(\"train\", config) as (settings, _):\n        train_on(\n\
          \            Cluster(Path(volume), volume_claim, image, nodes, gpus),\n\
          \            {\"ingest\": Path(dataset.path), \"pseudo_label\": Path(pseudo_labels.path),\
          \ \"validate\": Path(validation.path)},\n            Path(model.path),\n\
          \            settings,\n        )\n\n"
        image: masksift:0.1.0
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--fetch-pod_gpus'']}}'
            resourceType: nvidia.com/gpu
            type: nvidia.com/gpu
          cpuRequest: 8.0
          memoryRequest: 17.179869184
          resourceCpuRequest: '8'
          resourceMemoryRequest: 16Gi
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
          \ *\n\ndef validate(dataset: Input[Dataset], pseudo_labels: Input[Dataset],\
          \ config: str, validation: Output[Artifact]) -> None:\n    \"\"\"Check the\
          \ sources and their pseudo-labels with Great Expectations.\"\"\"\n    from\
          \ pathlib import Path\n\n    from masksift.cluster.steps import step\n \
          \   from masksift.stages.validate import validate\n\n    with step(\"validate\"\
          , config) as (settings, _):\n        validate(Path(dataset.path), Path(pseudo_labels.path),\
          \ Path(validation.path), settings.checks)\n\n"
        image: masksift:0.1.0
        resources:
          cpuRequest: 1.0
          memoryRequest: 4.294967296
          resourceCpuRequest: '1'
          resourceMemoryRequest: 4Gi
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
          parameters:
            accelerator_count:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--fetch-labeler_gpus'']}}'
            config:
              taskOutputParameter:
                outputParameterKey: export
                producerTask: fetch
            pipelinechannel--fetch-labeler_gpus:
              taskOutputParameter:
                outputParameterKey: labeler_gpus
                producerTask: fetch
        retryPolicy:
          backoffDuration: 5s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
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
            gpus:
              componentInputParameter: gpus
            nodes:
              componentInputParameter: nodes
            repo:
              componentInputParameter: repo
            revision:
              componentInputParameter: revision
            settings:
              componentInputParameter: settings
            volume:
              componentInputParameter: volume
        retryPolicy:
          backoffDuration: 5s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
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
            pipelinechannel--fetch-labeler_gpus:
              taskOutputParameter:
                outputParameterKey: labeler_gpus
                producerTask: fetch
            pipelinechannel--shards:
              componentInputParameter: shards
            pipelinechannel--volume_claim:
              componentInputParameter: volume_claim
        parameterIterator:
          itemInput: pipelinechannel--shards-loop-item
          items:
            inputParameter: pipelinechannel--shards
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
                constant: '{{$.inputs.parameters[''pipelinechannel--fetch-labeler_gpus'']}}'
            config:
              taskOutputParameter:
                outputParameterKey: gate
                producerTask: fetch
            pipelinechannel--fetch-labeler_gpus:
              taskOutputParameter:
                outputParameterKey: labeler_gpus
                producerTask: fetch
            volume:
              componentInputParameter: volume
        retryPolicy:
          backoffDuration: 5s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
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
            labelling:
              taskOutputParameter:
                outputParameterKey: pseudo_label
                producerTask: fetch
            volume:
              componentInputParameter: volume
        retryPolicy:
          backoffDuration: 5s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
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
                constant: '{{$.inputs.parameters[''pipelinechannel--fetch-labeler_gpus'']}}'
            config:
              taskOutputParameter:
                outputParameterKey: pseudo_label
                producerTask: fetch
            pipelinechannel--fetch-labeler_gpus:
              taskOutputParameter:
                outputParameterKey: labeler_gpus
                producerTask: fetch
            shard_sizes:
              taskOutputParameter:
                outputParameterKey: pipelinechannel--label-shard-Output
                producerTask: for-loop-1
        retryPolicy:
          backoffDuration: 5s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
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
                constant: '{{$.inputs.parameters[''pipelinechannel--fetch-pod_gpus'']}}'
            config:
              taskOutputParameter:
                outputParameterKey: train
                producerTask: fetch
            gpus:
              componentInputParameter: gpus
            image:
              runtimeValue:
                constant: masksift:0.1.0
            nodes:
              componentInputParameter: nodes
            pipelinechannel--fetch-pod_gpus:
              taskOutputParameter:
                outputParameterKey: pod_gpus
                producerTask: fetch
            volume:
              componentInputParameter: volume
            volume_claim:
              componentInputParameter: volume_claim
        retryPolicy:
          backoffDuration: 5s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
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
        retryPolicy:
          backoffDuration: 5s
          backoffFactor: 2.0
          backoffMaxDuration: 3600s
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
      gpus:
        defaultValue: 1.0
        description: GPUs of each training node.
        isOptional: true
        parameterType: NUMBER_INTEGER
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
          securityContext:
            runAsNonRoot: true
            runAsUser: '10001'
        exec-export:
          pvcMount:
          - componentInputParameter: volume_claim
            mountPath: /masksift
            pvcNameParameter:
              componentInputParameter: volume_claim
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
          pvcMount:
          - componentInputParameter: pipelinechannel--volume_claim
            mountPath: /masksift
            pvcNameParameter:
              componentInputParameter: pipelinechannel--volume_claim
          securityContext:
            runAsNonRoot: true
            runAsUser: '10001'
        exec-pseudo-label:
          pvcMount:
          - componentInputParameter: volume_claim
            mountPath: /masksift
            pvcNameParameter:
              componentInputParameter: volume_claim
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
