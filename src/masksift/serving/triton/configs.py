"""Triton's config.pbtxt for both models. The network's follows from its graph, through the model card."""

from masksift.inference.model_card import ModelCard

MAX_BATCH = 8

# Several instances decode images while the network is busy, and so fill its batches.
SEGMENT_CONFIG = f"""\
name: "segment"
backend: "python"
max_batch_size: 0
input {{ name: "IMAGE" data_type: TYPE_STRING dims: [1] optional: true }}
output {{ name: "MASK" data_type: TYPE_UINT8 dims: [-1, -1] }}
output {{ name: "MASK_RUNS" data_type: TYPE_UINT32 dims: [-1, 2] }}
output {{ name: "CONFIDENCE" data_type: TYPE_UINT8 dims: [-1, -1] }}
output {{ name: "CARD" data_type: TYPE_STRING dims: [1] }}
instance_group {{ count: 4 kind: KIND_CPU }}
parameters {{ key: "tiles_per_call" value {{ string_value: "{MAX_BATCH}" }} }}
"""


def segnet_config(card: ModelCard) -> str:
    """All but the version policy."""
    image = f"data_type: TYPE_UINT8 dims: {list(card.input_shape)}"
    lines = [
        'name: "segnet"',
        'backend: "onnxruntime"',
        f"max_batch_size: {MAX_BATCH}",
        f'input {{ name: "image" {image} }}',
        f'output {{ name: "logits" data_type: TYPE_FP32 dims: {list(card.output_shape)} }}',
        "dynamic_batching {}",
    ]
    # TensorRT builds its engine for the range of batch sizes that it has met.
    for size in (1,) if card.device == "cpu" else (1, MAX_BATCH):
        inputs = f'inputs {{ key: "image" value {{ {image} zero_data: true }} }}'
        lines.append(f'model_warmup {{ name: "batch of {size}" batch_size: {size} {inputs} }}')
    if card.device == "cpu":  # otherwise the instances are left to Triton, so that one config fits CPU and GPU hosts
        lines.append("instance_group { count: 1 kind: KIND_CPU }")
    elif card.device == "cuda":
        lines.append('parameters { key: "cudnn_conv_algo_search" value { string_value: "1" } }')
    else:
        mode = f'parameters {{ key: "precision_mode" value: "{"FP16" if card.precision == "float16" else "FP32"}" }}'
        accelerator = f'gpu_execution_accelerator {{ name: "tensorrt" {mode} }}'
        lines.append(f"optimization {{ execution_accelerators {{ {accelerator} }} }}")
    return "".join(f"{line}\n" for line in lines)


def version_policy(loaded_versions: int) -> str:
    return f"version_policy {{ latest {{ num_versions: {loaded_versions} }} }}\n"
