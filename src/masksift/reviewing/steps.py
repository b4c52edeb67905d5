"""How to take each format of drafts into its tool and back. The steps are written into the folder of the drafts."""

import shlex
from pathlib import Path

from masksift.data.records import BACKGROUND
from masksift.runtime.choices import DraftFormat

_IN_CVAT = [
    "In CVAT, create a new task. Under Labels, open the Raw tab and paste the content of `cvat.labels`.",
    "Add the files of `images/`, and submit the task.",
]


_FIRST_MASKS = [
    "Nothing is labelled yet, so there are no drafts. Open the files of `images/` in any annotation tool.",
    "Name your classes there, and outline every object in each image.",
    "Export the work with its images into a new folder, or save it beside the files in `images/`.",
]


def steps(to: DraftFormat, folder: Path, classes: list[str]) -> list[str]:
    own = {
        "coco": [
            *_IN_CVAT,
            "Choose Actions, Upload annotations, the format `COCO 1.0`, and `annotations.json`.",
            "Correct the masks. Export the task as `COCO 1.0` with its images, and unpack it into a new folder.",
        ],
        "cvat": [
            *_IN_CVAT,
            "Choose Actions, Upload annotations, the format `CVAT 1.1`, and `annotations.xml`.",
            "Correct the masks. Export them as `CVAT for images 1.1`, and put that `annotations.xml` in place of ours.",
        ],
        "label-studio": [
            "Start Label Studio so that it may serve this folder: `LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true "
            f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={shlex.quote(str(folder))} label-studio`",
            "Create a project. Under Settings, Labeling Interface, Code, paste the content of `interface.xml`.",
            "Under Settings, Cloud Storage, add a source storage of the type Local Files, "
            f"with the path `{folder / 'images'}`. "
            "Save it, but do not sync it: that would add every image a second time, without its draft.",
            "Import `tasks.json`.",
            "Press Label All Tasks, which opens each with its draft. Correct it, and submit it.",
            "Export the project as `JSON`, and put that file in place of `tasks.json`.",
        ],
        "png": [
            "Paint on the files in `masks/`, with the colours that they have. Delete those that you leave as they are."
        ],
    }
    last = "Name the folder with your masks as one more source: `masksift run DATA CORRECTED --out RUN`."
    return [*(_FIRST_MASKS if set(classes) <= {BACKGROUND} else own[to]), last]
