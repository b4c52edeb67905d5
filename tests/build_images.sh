#!/usr/bin/env bash
# Builds both images with buildah on a local Debian base, and runs them: one trains, the other serves what it made.
# Needs root, buildah, debootstrap, a finished `make install`, 40 GB and a quarter of an hour.
#   tests/build_images.sh DEBIAN_MIRROR_URL
set -euo pipefail
cd "$(dirname "$0")/.."
mirror=$1
work=$(mktemp -d) && chmod 755 "$work"
trap 'wait; rm -rf "$work"' EXIT
image() { buildah --root "$work/storage" --runroot "$work/state" --storage-driver vfs "$@"; }
export BUILDAH_ISOLATION=chroot TMPDIR=$work

debootstrap --variant=minbase --include=ca-certificates,libpython3.11,python3-pip,python3-venv bookworm "$work/debian" "$mirror"
rm "$work"/debian/usr/lib/python3.11/EXTERNALLY-MANAGED
cp /etc/ssl/certs/ca-certificates.crt "$work/debian/etc/host-ca.crt"  # it trusts the mirrors that this host does
image add --quiet "$(image from --name base scratch)" "$work/debian" /
for setting in {PIP_CERT,SSL_CERT_FILE}=/etc/host-ca.crt $(env | grep -E '^(HF_HUB|OMP)_'); do image config --env "$setting" base; done
image config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin base
image commit --quiet base debian-base

# In place of NVIDIA's container: the same server from its wheel, with the packages that the container has.
triton=$(.venv/bin/python -c "from masksift.serving.triton_install import *; print(installed_triton().home)")
image add --quiet base "$triton" /opt/wheel/pytriton/tritonserver
image add --quiet base "$triton/../../nvidia_pytriton.libs" /opt/wheel/nvidia_pytriton.libs
image run base ln -s /opt/wheel/pytriton/tritonserver /opt/tritonserver
image run base python3 -m pip install --quiet numpy==1.26.4 onnxruntime
image config --env PATH=/opt/tritonserver/bin:/usr/local/bin:/usr/bin:/bin base
image commit --quiet --rm base triton-base

image build --pull-never --build-arg BASE=debian-base --tag masksift .
image build --pull-never --build-arg BASE=triton-base --tag masksift-triton serving

install -d -o 10001 "$work/volume"
image run --volume "$work/volume:/masksift" "$(image from masksift)" sh -ec '
    test "$(id -u)" = 10001 && git --version && dvc --version
    masksift demo /masksift/data
    masksift run /masksift/data --out /masksift --set train.steps=60 --set train.network.image_size=112 \
        --set pseudo_label.labeler=grabcut'
image run --volume "$work/volume/model_repository:/models:ro" "$(image from masksift-triton)" \
    timeout 45 masksift-triton --{grpc,http,metrics}-address=127.0.0.1 --grpc-port=18001 --http-port=18000 --metrics-port=18002 &
for _ in $(seq 60); do curl --silent --fail http://127.0.0.1:18000/v2/models/segment/ready && break || sleep 1; done
.venv/bin/masksift predict --server 127.0.0.1:18001 "$work/volume/data/JPEGImages" --out "$work/masks"
echo "Both images work."
