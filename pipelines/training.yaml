# PIPELINE DEFINITION
# Name: masksift
# Description: From masks, boxes and unlabeled images to a model that Triton serves.
# Inputs:
#    config: str [Default: '']
#    gpus: int [Default: 1.0]
#    repository: str [Default: '/masksift/model_repository']
#    sources: list
#    val: str [Default: '']
#    volume_claim: str [Default: 'masksift']
components:
  comp-condition-1:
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
              repository:
                componentInputParameter: pipelinechannel--repository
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
        pipelinechannel--gate-Output:
          parameterType: BOOLEAN
        pipelinechannel--repository:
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
        repository:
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
        validation:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        config:
          parameterType: STRING
        repository:
          parameterType: STRING
    outputDefinitions:
      artifacts:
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
        repository:
          parameterType: STRING
        sources:
          parameterType: LIST
        val:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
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
          \ *\n\ndef deploy(\n    dataset: Input[Dataset], onnx: Input[Model], decision:\
          \ Input[Artifact], repository: str, receipt: Output[Artifact]\n) -> None:\n\
          \    \"\"\"Add the approved file to the Triton model repository.\"\"\"\n\
          \    from pathlib import Path\n\n    from masksift.stages.deploy import\
          \ deploy\n\n    deploy(Path(dataset.path), Path(onnx.path), Path(decision.path),\
          \ Path(repository), Path(receipt.path))\n\n"
        image: masksift:0.1.0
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
          \"\"\n    from pathlib import Path\n\n    from masksift.config import parse_config\n\
          \    from masksift.stages.export import export\n\n    export(Path(dataset.path),\
          \ Path(model.path), Path(onnx.path), parse_config(config, \"config\").export)\n\
          \n"
        image: masksift:0.1.0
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
          \ *\n\ndef gate(\n    dataset: Input[Dataset],\n    validation: Input[Artifact],\n\
          \    model: Input[Model],\n    onnx: Input[Model],\n    repository: str,\n\
          \    config: str,\n    decision: Output[Artifact],\n    metrics: Output[Metrics],\n\
          \    report: Output[HTML],\n) -> bool:\n    \"\"\"Score the ONNX file, and\
          \ return whether it may be deployed.\"\"\"\n    from pathlib import Path\n\
          \n    from masksift.config import parse_config\n    from masksift.reporting.decision\
          \ import REPORT_FILE\n    from masksift.stages.gate import gate\n\n    inputs\
          \ = Path(dataset.path), Path(validation.path), Path(model.path), Path(onnx.path),\
          \ Path(repository)\n    verdict = gate(*inputs, Path(decision.path), parse_config(config,\
          \ \"config\").gate)\n    Path(report.path).write_bytes((Path(decision.path)\
          \ / REPORT_FILE).read_bytes())\n    if verdict.scores:\n        metrics.log_metric(\"\
          miou\", verdict.scores.miou)\n        metrics.log_metric(\"dice\", verdict.scores.dice)\n\
          \    return verdict.approved\n\n"
        image: masksift:0.1.0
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
          \ *\n\ndef ingest(sources: list[str], val: str, repository: str, config:\
          \ str, dataset: Output[Dataset]) -> None:\n    \"\"\"Read and check the\
          \ sources.\"\"\"\n    from pathlib import Path\n\n    from masksift.config\
          \ import parse_config\n    from masksift.stages.ingest import ingest\n\n\
          \    settings = parse_config(config, \"config\").with_sources(sources, val)\n\
          \    ingest(Path(repository), Path(dataset.path), settings.data, settings.checks)\n\
          \n"
        image: masksift:0.1.0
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
          \ *\n\ndef pseudo_label(dataset: Input[Dataset], config: str, pseudo_labels:\
          \ Output[Dataset]) -> None:\n    \"\"\"Guess masks from boxes.\"\"\"\n \
          \   from pathlib import Path\n\n    from masksift.config import parse_config\n\
          \    from masksift.stages.pseudo_label import pseudo_label\n\n    pseudo_label(Path(dataset.path),\
          \ Path(pseudo_labels.path), parse_config(config, \"config\").pseudo_label)\n\
          \n"
        image: masksift:0.1.0
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--gpus'']}}'
            resourceType: nvidia.com/gpu
            type: nvidia.com/gpu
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
          \    validation: Input[Artifact],\n    config: str,\n    model: Output[Model],\n\
          ) -> None:\n    \"\"\"Train the network.\"\"\"\n    from pathlib import\
          \ Path\n\n    from masksift.config import parse_config\n    from masksift.stages.train\
          \ import train\n\n    settings, out = parse_config(config, \"config\"),\
          \ Path(model.path)\n    inputs = Path(dataset.path), Path(pseudo_labels.path),\
          \ Path(validation.path)\n    train(*inputs, out.with_name(\"checkpoints\"\
          ), out, settings.train, settings.seed)\n\n"
        image: masksift:0.1.0
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--gpus'']}}'
            resourceType: nvidia.com/gpu
            type: nvidia.com/gpu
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
          \ pathlib import Path\n\n    from masksift.config import parse_config\n\
          \    from masksift.stages.validate import validate\n\n    checks = parse_config(config,\
          \ \"config\").checks\n    validate(Path(dataset.path), Path(pseudo_labels.path),\
          \ Path(validation.path), checks)\n\n"
        image: masksift:0.1.0
pipelineInfo:
  description: From masks, boxes and unlabeled images to a model that Triton serves.
  name: masksift
root:
  dag:
    tasks:
      condition-1:
        componentRef:
          name: comp-condition-1
        dependentTasks:
        - export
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
            pipelinechannel--gate-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: gate
            pipelinechannel--repository:
              componentInputParameter: repository
            pipelinechannel--volume_claim:
              componentInputParameter: volume_claim
        taskInfo:
          name: approved
        triggerPolicy:
          condition: inputs.parameter_values['pipelinechannel--gate-Output'] == true
      export:
        cachingOptions: {}
        componentRef:
          name: comp-export
        dependentTasks:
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
            config:
              componentInputParameter: config
        taskInfo:
          name: export
      gate:
        cachingOptions: {}
        componentRef:
          name: comp-gate
        dependentTasks:
        - export
        - ingest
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
            validation:
              taskOutputArtifact:
                outputArtifactKey: validation
                producerTask: validate
          parameters:
            config:
              componentInputParameter: config
            repository:
              componentInputParameter: repository
        taskInfo:
          name: gate
      ingest:
        cachingOptions: {}
        componentRef:
          name: comp-ingest
        inputs:
          parameters:
            config:
              componentInputParameter: config
            repository:
              componentInputParameter: repository
            sources:
              componentInputParameter: sources
            val:
              componentInputParameter: val
        taskInfo:
          name: ingest
      pseudo-label:
        cachingOptions: {}
        componentRef:
          name: comp-pseudo-label
        dependentTasks:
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
                constant: '{{$.inputs.parameters[''pipelinechannel--gpus'']}}'
            config:
              componentInputParameter: config
            pipelinechannel--gpus:
              componentInputParameter: gpus
        taskInfo:
          name: pseudo-label
      train:
        cachingOptions: {}
        componentRef:
          name: comp-train
        dependentTasks:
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
                constant: '{{$.inputs.parameters[''pipelinechannel--gpus'']}}'
            config:
              componentInputParameter: config
            pipelinechannel--gpus:
              componentInputParameter: gpus
        taskInfo:
          name: train
      validate:
        cachingOptions: {}
        componentRef:
          name: comp-validate
        dependentTasks:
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
              componentInputParameter: config
        taskInfo:
          name: validate
  inputDefinitions:
    parameters:
      config:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      gpus:
        defaultValue: 1.0
        isOptional: true
        parameterType: NUMBER_INTEGER
      repository:
        defaultValue: /masksift/model_repository
        isOptional: true
        parameterType: STRING
      sources:
        parameterType: LIST
      val:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      volume_claim:
        defaultValue: masksift
        isOptional: true
        parameterType: STRING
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
        exec-export:
          pvcMount:
          - componentInputParameter: volume_claim
            mountPath: /masksift
            pvcNameParameter:
              componentInputParameter: volume_claim
        exec-gate:
          pvcMount:
          - componentInputParameter: volume_claim
            mountPath: /masksift
            pvcNameParameter:
              componentInputParameter: volume_claim
        exec-ingest:
          pvcMount:
          - componentInputParameter: volume_claim
            mountPath: /masksift
            pvcNameParameter:
              componentInputParameter: volume_claim
        exec-pseudo-label:
          pvcMount:
          - componentInputParameter: volume_claim
            mountPath: /masksift
            pvcNameParameter:
              componentInputParameter: volume_claim
        exec-train:
          pvcMount:
          - componentInputParameter: volume_claim
            mountPath: /masksift
            pvcNameParameter:
              componentInputParameter: volume_claim
        exec-validate:
          pvcMount:
          - componentInputParameter: volume_claim
            mountPath: /masksift
            pvcNameParameter:
              componentInputParameter: volume_claim
