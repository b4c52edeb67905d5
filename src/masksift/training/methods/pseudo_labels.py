"""Pseudo-labels taken as true, beside the masks."""

from masksift.training.methods.supervised import Supervised


class PseudoLabels(Supervised):
    works_on_masks_alone = False
