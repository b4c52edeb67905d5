"""Save one step's gradients for every method. Run alone or under torchrun: python -m tests.gradient_worker FILE"""

import sys

import torch

from masksift.networks import distributed
from tests import toys

BATCH_SIZE = 4
CASES = {
    "supervised": {"method": "supervised"},
    "pseudo-labels": {"method": "pseudo-labels"},
    "fine-tune": {"method": "fine-tune"},
    "ideal-weights": {"method": "ideal-weights"},
    "omni": {},
    "metaseg": {"method": "metaseg"},
    "literal metaseg": {
        "method": "metaseg",
        "metaseg__meta_loss": "gradient",
        "metaseg__calibration": False,
        "metaseg__decoupled_layers": 2,
    },
    "cps": {"method": "cps"},
    "mutual-correction": {"method": "mutual-correction"},
}


def gradients():
    share = BATCH_SIZE // distributed.world_size()
    batches = toys.batches(count=BATCH_SIZE, part=slice(distributed.rank() * share, (distributed.rank() + 1) * share))
    found = {}
    for name, settings in CASES.items():
        config = toys.train_config(optimizer__rate=0.05, optimizer__warmup_share=0, cross__ramp_share=0, **settings)
        method = toys.method(toys.network("mobilenetv3_small_050").double(), config)
        step = 320 if name == "omni" else 0  # after its warm-up
        method.step(step, {stream: batches[stream] for stream in method.streams(step)})
        for number, module in enumerate(method.modules):
            if found_here := [p.grad.flatten() for p in module.parameters() if p.grad is not None]:
                found[name, number] = torch.cat(found_here)
        found[name, "statistics"] = torch.cat([buffer.flatten() for buffer in method.modules[0].buffers()])
    return found


if __name__ == "__main__":
    with distributed.process_group(torch.device("cpu")):
        result = gradients()
        if distributed.rank() == 0:
            torch.save(result, sys.argv[1])
