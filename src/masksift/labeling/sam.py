"""SAM 2.1, prompted with boxes or points, at a fraction of its stock 1024 px."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from numpy.typing import NDArray

from masksift import imaging
from masksift.data.dataset import Dataset
from masksift.data.records import Box, Sample
from masksift.imaging import WHOLE, Logits, Pixels, Window
from masksift.labeling.labeler import Job
from masksift.networks.device import Compute
from masksift.networks.int8 import quantise_frozen
from masksift.runtime.errors import MasksiftError, first_line
from masksift.runtime.parallel import parallel_map
from masksift.storage.cache import weights_identity

_REVISION = 1  # raise when the same boxes get other cut-outs
_MEAN, _STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_BOXES_PER_PASS = 32
_LEAST_BOX_SHARE = 1 / 16  # of a view's side. A smaller box is looked at more closely, if there is more to see


class Prompt(NamedTuple):
    places: NDArray[np.float64]  # rows of x and y, as shares of the image
    on_object: NDArray[np.bool_]  # for each. The others lie beside it


class _View(NamedTuple):
    """A part of an image at SAM's size, and the boxes to cut out of it."""

    pixels: Pixels
    region: tuple[float, float, float, float]
    boxes: list[Box]


class SamLabeler:
    name = "sam"

    def __init__(self, weights: str, size: int, compute: Compute) -> None:
        self._weights, self._size, self._compute = weights, size, compute
        with self._naming_faults():
            self._commit = None if Path(weights).is_dir() else _hub_commit(weights)
        self.settings = [_REVISION, weights_identity(weights), self._commit, size, compute.arithmetic]

    def cut_outs(self, dataset: Dataset, jobs: Sequence[Job]) -> Iterator[list[Pixels]]:
        def views_of(job: Job) -> list[_View]:
            image = dataset.image(job.sample)
            return [
                _View(imaging.network_input(image, self._size, self._size, window), window.box(*image.size), boxes)
                for window, boxes in self._grouped(job).items()
            ]

        compute = self._compute
        compute.keep_freed_memory()
        assert self._model  # loaded here, and not by each thread
        results = compute.map_batches(self._cut, chain.from_iterable(parallel_map(views_of, jobs)))
        found: dict[Box, Pixels] = {}
        pending = iter(jobs)
        job = next(pending)
        for in_view in results:
            found |= in_view
            if len(found) == len(set(job.boxes)):
                yield [found[box] for box in job.boxes]
                found, job = {}, next(pending, job)

    def _grouped(self, job: Job) -> dict[Window, list[Box]]:
        groups = defaultdict(list)
        for box in job.boxes:
            groups[_window_around(box, job.sample, self._size)].append(box)
        return groups

    def _cut(self, views: list[_View]) -> list[dict[Box, Pixels]]:
        model, compute = self._model, self._compute
        embeddings, results = self._embeddings([view.pixels for view in views]), []
        with torch.inference_mode(), compute.autocast():
            for index, view in enumerate(views):
                start, stop = np.array(view.region).reshape(2, 2)
                corners = (np.array([box.edges for box in view.boxes]).reshape(-1, 2) - start) / (stop - start)
                edges = torch.from_numpy(corners.reshape(-1, 4) * self._size).float().to(compute.device)
                own = [level[index : index + 1] for level in embeddings]
                outputs = [
                    model(image_embeddings=own, input_boxes=chunk[None], multimask_output=False).pred_masks[0, :, 0]
                    for chunk in edges.split(_BOXES_PER_PASS)
                ]
                planes = torch.cat(outputs).float().cpu().numpy()
                results.append({b: _inside(b, plane, view) for b, plane in zip(view.boxes, planes, strict=True)})
        return results

    def from_points(self, dataset: Dataset, jobs: Sequence[tuple[Sample, Sequence[Prompt]]]) -> Iterator[Logits]:
        """For each image, coarse logits of the object that each of its prompts points to."""

        @torch.inference_mode()
        def answer(batch: list[tuple[Pixels, Sequence[Prompt]]]) -> Iterator[Logits]:
            embeddings = self._embeddings([pixels for pixels, _ in batch])
            for index, (_, prompts) in enumerate(batch):
                planes, own = [], [level[index : index + 1] for level in embeddings]
                for places, on_object in prompts:
                    points, labels = (
                        torch.from_numpy(part)[None, None].to(self._compute.device)
                        for part in ((places * self._size).astype(np.float32), on_object.astype(np.int64))
                    )
                    with self._compute.autocast():
                        said = self._model(
                            image_embeddings=own, input_points=points, input_labels=labels, multimask_output=False
                        )
                    planes.append(said.pred_masks[0, 0, 0].float().cpu().numpy())
                yield np.stack(planes)

        self._compute.keep_freed_memory()
        assert self._model
        views = parallel_map(
            lambda job: (imaging.network_input(dataset.image(job[0]), self._size, self._size), job[1]), jobs
        )
        return self._compute.map_batches(answer, views)

    @torch.inference_mode()
    def _embeddings(self, images: list[Pixels]) -> Any:
        pixels = torch.from_numpy(np.stack(images)).to(self._compute.device).permute(0, 3, 1, 2)
        with self._compute.autocast():
            return self._model.get_image_embeddings(_standardised(pixels))

    @cached_property
    def _model(self) -> Any:
        """Loaded at the first cache miss."""
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        with self._naming_faults():
            config = transformers.Sam2Config.from_pretrained(self._weights, revision=self._commit)
            config.prompt_encoder_config.image_size = self._size
            config.vision_config.backbone_feature_sizes = [[self._size // stride] * 2 for stride in (4, 8, 16)]
            model, loading = transformers.Sam2Model.from_pretrained(
                self._weights, revision=self._commit, config=config, output_loading_info=True
            )
            if missing := loading["missing_keys"]:  # transformers would fill them with random numbers
                raise ValueError(f"{len(missing)} tensors are missing")
        # Prompts are encoded in float32: bf16 cannot tell neighbouring pixels apart.
        model.vision_encoder.to(self._compute.dtype)
        if self._compute.int8:
            quantise_frozen(model.eval().vision_encoder, _standardised)
        return model.eval().to(self._compute.device)

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the hub, safetensors and transformers share no exception type
            raise MasksiftError(
                f"The weights of {self._weights} cannot be loaded ({first_line(error)}). "
                "Check the name and the connection, or set pseudo_label.sam_weights to a local folder."
            ) from error


def _standardised(pixels: torch.Tensor) -> torch.Tensor:
    mean, std = torch.tensor([_MEAN, _STD], device=pixels.device)[..., None, None]
    return (pixels - mean) / std


def _hub_commit(name: str) -> str:
    """The one that is already on this machine, or else the latest. It names the folder of its files."""
    cached = try_to_load_from_cache(name, "config.json")
    return Path(cached if isinstance(cached, str) else hf_hub_download(name, "config.json")).parent.name


def _window_around(box: Box, sample: Sample, sam_size: int) -> Window:
    """The whole image, or for a small box in a large one, a half, a quarter... Boxes near each other share it."""
    share, box_share = 1.0, max(np.divide(box.size, sample.size))
    while box_share < _LEAST_BOX_SHARE * share and share * max(sample.size) > 1.5 * sam_size:
        share /= 2
    if share == 1:
        return WHOLE
    centre = np.array([(box.x0 + box.x1) / sample.width, (box.y0 + box.y1) / sample.height]) / 2
    left, top = ((centre / (share / 2)).round() * share / 2 - share / 2).clip(0, 1 - share).tolist()
    return Window(left, top, left + share, top + share)


def _inside(box: Box, logits: NDArray[np.float32], view: _View) -> Pixels:
    """Enlarge only the box's part of the logits."""
    left, top, right, bottom = view.region
    x_scale, y_scale = logits.shape[1] / (right - left), logits.shape[0] / (bottom - top)
    x_shift, y_shift = (box.x0 - left + 0.5) * x_scale - 0.5, (box.y0 - top + 0.5) * y_scale - 0.5
    to_logits = np.array([[x_scale, 0, x_shift], [0, y_scale, y_shift]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    enlarged = cv2.warpAffine(logits, to_logits, box.size[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return (enlarged > 0).view(np.uint8)
