"""python -m tests.cluster.images: build both Dockerfiles with buildah, on a Debian base that needs no registry."""

import os
import shutil
import subprocess

from masksift.serving.triton.install import installed_triton
from tests.runs import PROJECT

WORK = PROJECT / "build/cluster"
TRAINING, SERVING = "docker.io/library/masksift:0.2.0", "docker.io/library/masksift-triton:0.2.0"
ARCHIVES = {TRAINING: WORK / "training.tar", SERVING: WORK / "serving.tar"}


def buildah(*arguments):
    command = ["buildah", "--root", WORK / "storage", "--storage-driver", "overlay", *arguments]
    environment = os.environ | {"BUILDAH_ISOLATION": "chroot"}
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def build_bases():
    debian = WORK / "debian"
    if not debian.exists():
        packages = "--include=ca-certificates,libpython3.11,python3-pip,python3-venv"
        subprocess.run(["debootstrap", "--variant=minbase", packages, "bookworm", debian], check=True)
    (debian / "usr/lib/python3.11/EXTERNALLY-MANAGED").unlink(missing_ok=True)
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", debian / "etc/host-ca.crt")  # it trusts this host's mirrors
    base, path = buildah("from", "scratch"), "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    buildah("add", base, debian, "/")
    buildah("config", "--env", "PIP_CERT=/etc/host-ca.crt", "--env", f"PATH={path}", base)
    buildah("commit", base, "debian-base")
    # In place of NVIDIA's container: the same server from its wheel, with the packages that the container has.
    home = installed_triton().home
    buildah("add", base, home, "/opt/wheel/pytriton/tritonserver")
    buildah("add", base, home.parents[1] / "nvidia_pytriton.libs", "/opt/wheel/nvidia_pytriton.libs")
    buildah("run", base, "ln", "-s", "/opt/wheel/pytriton/tritonserver", "/opt/tritonserver")
    buildah("run", base, "python3", "-m", "pip", "install", "--no-cache-dir", "numpy==1.26.4", "onnxruntime")
    buildah("config", "--env", f"PATH=/opt/tritonserver/bin:{path}", base)
    buildah("commit", "--rm", base, "triton-base")


def build():
    WORK.mkdir(parents=True, exist_ok=True)
    if "triton-base" not in buildah("images"):
        build_bases()
    for name, base, context in ((SERVING, "triton-base", PROJECT / "serving"), (TRAINING, "debian-base", PROJECT)):
        buildah("build", "--layers", "--pull-never", "--build-arg", f"BASE={base}", "--tag", name, context)
        ARCHIVES[name].unlink(missing_ok=True)
        buildah("push", name, f"docker-archive:{ARCHIVES[name]}:{name}")


if __name__ == "__main__":
    build()
