"""The plan of a training, in words."""

from masksift.data.sensor import described
from masksift.networks.device import Compute
from masksift.networks.segnet import SegNet
from masksift.training.plan import Plan


def summary(network: SegNet, plan: Plan, images: int, compute: Compute) -> str:
    spec, layout, augment = network.spec, network.spec.layout, plan.augment
    (height, width), trunk = spec.size, spec.trunk_size
    lines = [
        f"Training {plan.method} on {images} images: {plan.steps} steps of {plan.batch_size}, "
        f"{'in tiles of' if layout.canvas or layout.scale else 'at'} {width} x {height} px, "
        f"on {compute}, with the trunk {'frozen' if network.frozen else 'fine-tuned'}."
    ]
    if spec.input and spec.input.bands:
        lines.append(f"Input: {described(spec.input)}.")
    if trunk:
        lines.append(
            f"Detail: a label for each pixel, learned on crops of {plan.detail_side} px. "
            f"The trunk sees {trunk[1]} x {trunk[0]} px."
        )
    changes = {
        "flips": augment.flip,
        "turns": augment.turn,
        f"{plan.poses} poses of each labelled image": plan.poses > 1 and network.frozen,
        f"exposure within {plan.freedom.exposure:.0%}": augment.exposure and (plan.poses > 1 or trunk),
    }
    lines.append(f"Augmentation: {', '.join(name for name, is_made in changes.items() if is_made) or 'none'}.")
    if not augment.flip:
        lines[-1] += " Images are not flipped."
    return "\n  ".join(lines)
