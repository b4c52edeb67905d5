"""The gate over a model's life, with toy networks that tell patches of colour apart."""

import shutil
from dataclasses import dataclass, field, replace

import numpy as np
import onnx
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import masksift
from masksift import MasksiftError, imaging
from masksift.config import GateConfig
from masksift.data.dataset import Dataset, pixel_digest
from masksift.data.masks import values_digest
from masksift.data.records import Location, MaskFile, Sample
from masksift.evaluation.class_matching import match_classes, same_outputs
from masksift.evaluation.comparison import compare
from masksift.evaluation.gating import decide
from masksift.evaluation.metrics import Evaluation
from masksift.evaluation.scoring import evaluate
from masksift.inference.model_card import FULL_FOLDER, MODEL_FILE, ModelCard
from masksift.inference.versions import Provenance
from masksift.serving.repository import Repository, identity_of
from masksift.serving.triton.server import running_triton
from masksift.storage.artifacts import file_digest
from tests.sources import save

THINGS = np.array([[r, g, b] for r in (0, 250) for g in (0, 250) for b in (0, 250)], np.uint8)  # 0 is the ground
SCENES = [np.random.default_rng(n).integers(8, size=(8, 8)).repeat(4, 0).repeat(4, 1) for n in range(6)]


@dataclass
class Life:
    """`names` says what each thing is called, in the order of the classes. Things without a name are background."""

    root: object
    names: dict = field(default_factory=lambda: {1: "bolt", 2: "nut", 3: "washer"})
    trainings: int = 0

    def __post_init__(self):
        self.repository = Repository(self.root / "model_repository")

    @property
    def classes(self):
        return ["background", *dict.fromkeys(self.names.values())]

    def labels(self):
        return np.array([self.classes.index(self.names.get(thing, "background")) for thing in range(8)], np.uint8)

    def dataset(self):
        samples = []
        for number, scene in enumerate(SCENES):
            image, mask = save(self.root / f"{number}.png", THINGS[scene]), self.labels()[scene]
            save(self.root / f"{number}_mask.png", mask)
            file = MaskFile(
                Location(0, f"{number}_mask.png"), values_digest(mask), {v: v for v in np.unique(mask).tolist()}
            )
            samples.append(
                Sample(Location(0, image.name), pixel_digest(imaging.decode(image)), 32, 32, "val", True, mask=file)
            )
        return Dataset([self.root], self.classes, samples)

    def export(self, blind_to=()):
        """A network that knows each thing by its colour, and takes those that it is blind to for background."""
        labels, count = self.labels(), len(self.classes)
        labels[list(blind_to)] = 0
        colours = THINGS.astype(np.float32) / 250
        model = onnx.parser.parse_model(f"""
            <ir_version: 10, opset_import: ["": 18]>
            toy (uint8[batch, 32, 32, 3] image) => (float[batch, {count}, 32, 32] logits) {{
                pixels = Cast<to = 1>(image)
                planes = Transpose<perm = [0, 3, 1, 2]>(pixels)
                likeness = Conv(planes, weights, bias)
                things = Relu(likeness)
                logits = Conv(things, naming)
            }}""")
        arrays = {
            "weights": ((2 * colours - 1) / 250)[..., None, None],
            "bias": 0.5 - colours.sum(1),
            "naming": np.eye(count, dtype=np.float32)[labels].T[..., None, None] * (9 + self.trainings),
        }
        model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in arrays.items())
        file = save(self.root / "export/model.onnx", model.SerializeToString())
        shapes = {"input_shape": (32, 32, 3), "output_shape": (count, 32, 32)}
        card = ModelCard(classes=self.classes, digest=file_digest(file), **shapes)
        save(self.root / "export/model.json", card.model_dump_json())
        return card

    def attempt(self, blind_to=(), retrain=True, **rules):
        self.trainings += retrain
        card, dataset, live = self.export(blind_to), self.dataset(), self.repository.live_version()
        decision, _ = decide(
            dataset, dataset.validation, self.root / "export", self.repository, live, GateConfig(**rules)
        )
        decision.approved &= not self.repository.is_withdrawn(identity_of(card))
        if decision.approved:
            provenance = Provenance(metrics=decision.metrics())
            self.repository.add_version(self.root / "export", [], provenance, decision.renamed)
        return decision

    def served(self, segmenter=None):
        """The mask value and the name that each thing gets."""
        answer = (segmenter or masksift.Predictor(self.root)).segment(self.root / "0.png")
        values = [int(np.median(answer.mask[SCENES[0] == thing])) for thing in range(8)]
        return [(value, answer.classes[value]) for value in values]


@pytest.fixture
def life(tmp_path):
    life = Life(tmp_path)
    assert life.attempt().approved
    return life


def test_a_renamed_class_is_still_compared_and_keeps_its_value(life):
    life.names = {2: "Mutter", 1: "Schraube", 3: "Scheibe"}
    assert "Mutter falls from 100.0 to 0.0" in str(life.attempt(blind_to=[2]))
    assert "Schraube is taken for the class that was called bolt" in str(life.attempt())
    assert life.served()[1:4] == [(1, "Schraube"), (2, "Mutter"), (3, "Scheibe")]


def test_a_new_class_excuses_no_loss_and_gets_a_value_that_was_never_used(life):
    life.names = {4: "spring", 1: "bolt", 2: "nut"}
    assert not life.attempt(blind_to=[1]).approved
    assert life.attempt().approved
    with running_triton(life.repository.root) as server, masksift.Client(server.grpc_address) as client:
        assert life.served(client) == life.served()
    assert life.served()[1:5] == [(1, "bolt"), (2, "nut"), (0, "background"), (4, "spring")]


def test_merged_and_split_classes_are_compared_as_one(life):
    life.names = dict.fromkeys([1, 2, 3], "part")
    assert not life.attempt(blind_to=[3]).approved
    assert life.attempt().approved
    life.names = {1: "long", 2: "round", 3: "round"}
    assert "long + round falls" in str(life.attempt(blind_to=[1]))
    assert life.attempt().approved
    assert life.served()[1:3] == [(5, "long"), (6, "round")]


@pytest.mark.parametrize("names", [{1: "nut", 2: "bolt", 3: "washer"}, {5: "leaf"}], ids=["swapped", "unrelated"])
def test_what_cannot_be_compared_is_deployed_only_on_request(life, names):
    life.names = names
    assert "cannot be compared" in str(refused := life.attempt())
    assert (refused.approved, life.attempt(deploy_incomparable=True).approved) == (False, True)


def test_a_class_that_was_not_learned_leads_the_verdict(tmp_path):
    first, second, *_ = str(Life(tmp_path).attempt(blind_to=[2])).splitlines()
    assert first == "Approved, but incomplete."
    assert second.startswith("The model has not learned nut (IoU 0). Fewer than 10 training masks")


def test_what_only_the_compact_model_lacks_is_not_blamed_on_the_labels(tmp_path):
    (life := Life(tmp_path)).export()
    shutil.copytree(tmp_path / "export", full := tmp_path / "full")
    full.rename(tmp_path / "export" / FULL_FOLDER)
    _, unlearned, reasons = str(decision := life.attempt(blind_to=[2])).splitlines()
    assert unlearned.startswith("The model has not learned nut (IoU 0). The full model has")
    assert f"scores {100 - decision.scores.miou:.2f} less than the full one" in reasons
    assert "compact" not in str(life.attempt())


def test_a_rollback_withdraws_what_it_undid(life):
    life.names[1] = "screw"
    assert life.attempt(retrain=False).approved
    life.repository.roll_back()
    assert not life.attempt(retrain=False).approved
    life.names[1] = "fastener"
    assert life.attempt(retrain=False).approved
    assert life.attempt().approved
    life.repository.roll_back()
    life.names[1] = "peg"
    assert not life.attempt(retrain=False).approved


def test_a_damaged_network_is_neither_used_nor_compared_with(life):
    with life.repository.model_file(1).open("r+b") as stream:
        stream.seek(-12, 2)
        stream.write(b"\x7f")
    for job in (life.served, life.attempt):
        with pytest.raises(MasksiftError, match="has changed since it was exported"):
            job()


def simulated(random, skills, difficulties):
    """Each image shows the ground and one class, of which the model finds a share."""
    cells = {}
    for image, difficulty in enumerate(difficulties):
        label = 1 + image % len(skills)
        found = int(1000 * np.clip(skills[label - 1] - difficulty + random.normal(0, 0.04), 0, 1))
        cells[str(image)] = [(0, 0, 5000), (label, label, found), (label, 0, 1000 - found)]
    return Evaluation(shape=(len(skills) + 1,) * 2, cells=cells)


@pytest.mark.parametrize(
    ("skills", "least", "most"),
    [([0.8] * 10, 0, 3), ([0.6] + [0.85] * 9, 40, 40), ([0.76] * 10, 40, 40)],
    ids=["as good", "one class worse", "all a little worse"],
)
def test_noise_rejects_no_model_and_a_real_fall_always_does(skills, least, most):
    random, names, rejected = np.random.default_rng(0), list("abcdefghijk"), 0
    for _ in range(40):
        difficulties = random.normal(0, 0.1, 100)
        new, old = (simulated(random, one, difficulties) for one in (skills, [0.8] * 10))
        result = compare(new, old, names, same_outputs(names, names), max_drop=0)
        rejected += result.mean_fell or bool(result.fallen)
    assert least <= rejected <= most


STEPS = ["retrain", "rerun", "worse", "rename", "add", "remove", "reorder", "rollback"]


@settings(max_examples=40)
@example([("rename", 0), ("rollback", 0), ("rerun", 0), ("remove", 1), ("add", 0), ("rollback", 0), ("add", 1)])
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 6)), min_size=4, max_size=12))
def test_no_value_changes_its_meaning_and_no_worse_or_withdrawn_model_goes_live(tmp_path_factory, steps):
    life = Life(tmp_path_factory.mktemp("life"))
    meanings, withdrawn, repository = {}, set(), life.repository
    for number, (step, pick) in enumerate([("retrain", 0), *steps]):
        things, live = list(life.names), repository.live_version()
        thing, unnamed = things[pick % len(things)], [one for one in range(1, 8) if one not in things]
        if step == "rollback":
            if live > 1:
                repository.roll_back(1 + pick % (live - 1))
                withdrawn = (withdrawn | {repository.identity(live)}) - {repository.identity(live + 1)}
        elif step == "worse":
            if life.served()[thing][0]:
                assert not life.attempt(blind_to=[thing]).approved
        else:
            if step == "rename":
                life.names[thing] = f"name {number}"
            elif step == "add" and unnamed:
                life.names[unnamed[pick % len(unnamed)]] = f"new {number}"
            elif step == "remove" and len(things) > 1:
                del life.names[thing]
            elif step == "reorder":
                life.names = {thing: life.names[thing]} | life.names
            shares_a_class = not live or any(life.served()[one][0] for one in life.names)
            approved = life.attempt(retrain=step not in ("rerun", "rename")).approved
            assert approved == shares_a_class or step in ("rerun", "rename")
        assert repository.identity(repository.live_version()) not in withdrawn
        for thing, (value, _) in enumerate(life.served()):
            assert not value or meanings.setdefault(value, thing) == thing
    shutil.rmtree(life.root)


def test_a_class_that_the_deployed_model_always_confused_is_not_a_swapped_name():
    confusion = np.array([[900, 0, 0], [0, 20, 80], [0, 70, 30]])
    names = ["background", "bolt", "nut"]
    assert match_classes(names, names, confusion, {"bolt": 12, "nut": 17}).swapped == []
    assert match_classes(names, names, confusion, {"bolt": 50, "nut": 50}).swapped == ["bolt", "nut"]


def test_scores_stay_cached_when_a_new_source_renumbers_the_others(finished_run):
    dataset, folder = Dataset.load(finished_run / "stages/ingest"), finished_run / "stages/export"
    file, card = folder / MODEL_FILE, ModelCard.load(folder)
    # No such source exists, so only the cache can answer.
    moved = [replace(sample, image=replace(sample.image, source=9)) for sample in dataset.validation]
    assert evaluate(file, card, dataset, dataset.validation) == evaluate(file, card, dataset, moved)
