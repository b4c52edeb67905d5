"""The images behind the files and folders that `predict` is given: pages of stacks and frames of videos too."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from masksift import imaging
from masksift.data.dataset import page_path
from masksift.data.readers.listing import Listing
from masksift.imaging import Pixels
from masksift.runtime.errors import MasksiftError

_VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv")


class Input(NamedTuple):
    file: Path
    name: Path  # within what was given
    stem: Path  # of its results, within the output folder
    pixels: Pixels | None = None  # of a frame

    @property
    def is_video(self) -> bool:
        return self.file.suffix.lower() in _VIDEO_SUFFIXES


def inputs_in(given: Sequence[Path], out: Path) -> list[Input]:
    names: dict[Path, Path] = {}
    for path in given:
        if path.is_file():
            names[path] = Path(path.name)
            continue
        if out.resolve().is_relative_to(path.resolve()):
            raise MasksiftError(f"{out}: lies inside {path}, which is only read. Choose another --out.")
        listing = Listing(path)
        if not (found := listing.images + listing.annotation_files(*_VIDEO_SUFFIXES)):
            raise MasksiftError(f"{path}: holds no image or video in a supported format. Check the path.")
        names |= {path / name: Path(name) for name in found}
    for stack, name in list(names.items()):
        if (pages := imaging.page_count(stack)) > 1:
            del names[stack]
            names |= {Path(page_path(str(stack), n)): Path(page_path(name.as_posix(), n)) for n in range(pages)}
    # a.jpg beside a.png: both keep their suffix, as a.jpg.png and a.png.png.
    stems = Counter(name.with_suffix("") for name in names.values())
    owners: dict[Path, Input] = {}
    for file, name in names.items():
        one = Input(file, name, name.with_suffix("") if stems[name.with_suffix("")] == 1 else name)
        if owners.setdefault(one.stem, one) is not one:
            raise MasksiftError(
                f"{owners[one.stem].file} and {file} have the same name. Predict them into separate folders."
            )
    return list(owners.values())


def frame_count(video: Path) -> int:
    """As its header claims."""
    import cv2

    return max(1, round(_opened(video).get(cv2.CAP_PROP_FRAME_COUNT)))


def frames(video: Input) -> Iterator[Input]:
    """Upright, and named as if the video were a folder. If it has none, the video itself, without pixels."""
    capture = _opened(video.file)
    for number in count():
        found, pixels = capture.read()
        if not found:
            yield from [video] * (not number)
            return
        yield Input(video.file, video.name / f"{number:06}.png", video.name / f"{number:06}", pixels[..., ::-1])


def _opened(video: Path) -> Any:
    # A playlist under a video's name must not lead FFmpeg to other files or hosts.
    os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", "format_whitelist;mov,avi,matroska,mpeg,mpegts,asf")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    import cv2

    return cv2.VideoCapture(str(video.resolve()), cv2.CAP_FFMPEG)
