import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from masksift.config import GateConfig
from masksift.data.masks import boxes_around
from masksift.evaluation.decision import judge
from masksift.evaluation.metrics import commonest_class_miou, confusion_of, scores_of

CLASSES = ["a", "b", "c"]
masks = arrays(np.uint8, (6, 7), elements=st.sampled_from([0, 1, 2, 255]))


@given(masks, masks)
def test_scores_equal_their_definitions(truth, predicted):
    scores = scores_of(confusion_of(truth, predicted, 3), CLASSES)
    ious = []
    for label, name in enumerate(CLASSES):
        true, said = truth == label, (predicted == label) & (truth != 255)
        if (true | said).any():
            ious.append(100 * (true & said).sum() / (true | said).sum())
            assert scores.class_iou[name] == pytest.approx(ious[-1])
            assert scores.class_dice[name] == pytest.approx(200 * (true & said).sum() / (true.sum() + said.sum()))
        else:
            assert scores.class_iou[name] is None
    assert scores.miou == pytest.approx(np.mean(ious or [0]))


@given(masks)
def test_boxes_around_a_mask_are_tight_and_cover_it(mask):
    covered = np.isin(mask, (0, 255))
    for box in boxes_around(mask, background=0):
        inside = mask[box.window] == box.label
        assert all(edge.any() for edge in (inside[0], inside[-1], inside[:, 0], inside[:, -1]))
        covered[box.window] |= inside
    assert covered.all()


def test_the_default_floor_rejects_a_constant_model():
    truth = np.array([[0, 1, 1, 1]], np.uint8)
    constant, perfect = confusion_of(truth, np.ones_like(truth), 3), confusion_of(truth, truth, 3)
    floor = commonest_class_miou(perfect, CLASSES)
    assert floor == 37.5
    assert not judge(scores_of(constant, CLASSES), floor, None, GateConfig())[0]
    assert judge(scores_of(perfect, CLASSES), floor, None, GateConfig())[0]
