"""A Kubernetes node with running pods, Services and DNS, made of packaged programs.

It must be started as root inside new network, mount and process namespaces, as `make test-cluster` does. So it has
no route out, changes nothing on the machine, and leaves no process behind.
"""

import hashlib
import io
import json
import os
import secrets
import subprocess
import tarfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from tests.servers import Kubectl, api_server, eventually, program, running

ADDRESS = "10.200.0.1"
_SOCKET, _SANDBOX = "/run/containerd/containerd.sock", "localhost/sandbox:1"


def call(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, **options).stdout


def load_image(archive, **options):
    call(program("ctr"), "--address", _SOCKET, "-n", "k8s.io", "images", "import", archive, **options)


def load_program(name, file, arguments=()):
    """An image that holds one static program."""
    with tarfile.open(fileobj=(layer := io.BytesIO()), mode="w") as archive:
        archive.add(file, f"bin/{file.name}")
        scratch = tarfile.TarInfo("tmp")
        scratch.type, scratch.mode = tarfile.DIRTYPE, 0o1777
        archive.addfile(scratch)
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Entrypoint": [f"/bin/{file.name}", *arguments], "Env": ["PATH=/bin"], "User": "65532"},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer.getvalue()).hexdigest()}"]},
    }
    manifest = [{"Config": "config", "RepoTags": [name], "Layers": ["layer"]}]
    parts = {"layer": layer.getvalue(), "config": json.dumps(config).encode()}
    with tarfile.open(fileobj=(image := io.BytesIO()), mode="w") as archive:
        for part, content in (parts | {"manifest.json": json.dumps(manifest).encode()}).items():
            (entry := tarfile.TarInfo(part)).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    load_image("-", input=image.getvalue())


def _isolate(folder):
    has_routes = len(Path("/proc/net/route").read_text().splitlines()) > 1
    assert os.getpid() == 1 and not has_routes, "start this with `make test-cluster`"
    call("mount", "--make-rshared", "/")
    for place in ("/run", "/var/log", "/var/lib"):
        call("mount", "-t", "tmpfs", "tmpfs", place)
    # The kubelet would write these machine-wide settings. It finds private files that already hold its values.
    for group in ("/proc/sys/kernel", "/proc/sys/vm"):
        call("mount", "--bind", "-o", "ro", group, group)
    for setting, value in {"kernel/panic": 10, "kernel/panic_on_oops": 1, "vm/overcommit_memory": 1}.items():
        (private := folder / Path(setting).name).write_text(f"{value}\n")
        call("mount", "--bind", private, f"/proc/sys/{setting}")
    links = (
        f"link set lo up\nlink add node up type bridge\naddress add {ADDRESS}/24 dev node\nroute add default dev node"
    )
    call(program("ip"), "-batch", "-", input=links.encode())
    resolver = folder / "resolv.conf"
    resolver.write_text(f"nameserver {ADDRESS}\nsearch svc.cluster.local\noptions ndots:5\n")  # as a pod's
    call("mount", "--bind", resolver, "/etc/resolv.conf")


def _write_configs(folder):
    addresses = {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": "pods", "isGateway": True, "hairpinMode": True, "ipam": addresses}
    (folder / "cni").mkdir()
    (folder / "cni/pods.conflist").write_text(json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}))
    (folder / "containerd.toml").write_text(f"""
        version = 2
        root = "{folder}/containerd"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{_SANDBOX}"
        disable_apparmor = true
        restrict_oom_score_adj = true
        cni.bin_dir = "/usr/lib/cni"
        cni.conf_dir = "{folder}/cni"
    """)
    kubelet = {
        "kind": "KubeletConfiguration",
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "containerRuntimeEndpoint": f"unix://{_SOCKET}",
        "clusterDNS": [ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        # The machine is shared, so the kubelet gets no say over its cgroups, swap or disk.
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "evictionHard": {"nodefs.available": "1%", "imagefs.available": "1%"},
        "imageGCHighThresholdPercent": 100,
    }
    (folder / "kubelet.yaml").write_text(yaml.safe_dump(kubelet))
    zone = f"kubernetes cluster.local in-addr.arpa {{\nkubeconfig {folder}/admin\n}}"
    (folder / "Corefile").write_text(f". {{\nbind {ADDRESS}\n{zone}\n}}\n")


@contextmanager
def one_node(folder):
    """Yields its `Kubectl`."""
    _isolate(folder)
    _write_configs(folder)
    kubectl = Kubectl(folder, ADDRESS, 6443, secret=secrets.token_hex())
    config = f"--kubeconfig={folder}/admin"
    conntrack = [f"--conntrack-{n}=0" for n in ("max-per-core", "tcp-timeout-established", "tcp-timeout-close-wait")]
    accounts = [f"--service-account-private-key-file={folder}/key", f"--root-ca-file={folder}/apiserver.crt"]
    with ExitStack() as programs:

        def start(name, *arguments):
            programs.enter_context(running(name, *arguments, log=folder / f"{name}.log"))

        start("containerd", f"--config={folder}/containerd.toml")
        programs.enter_context(api_server(kubectl, "--kubelet-preferred-address-types=InternalIP"))
        start("kube-controller-manager", config, "--leader-elect=false", *accounts)
        start("kube-scheduler", config, "--leader-elect=false")
        start("kube-proxy", config, "--hostname-override=one", "--masquerade-all", "--oom-score-adj=0", *conntrack)
        start("coredns", "-conf", folder / "Corefile")
        load_program(_SANDBOX, Path(program("busybox")).resolve(), ["sleep", "inf"])
        own = [f"--config={folder}/kubelet.yaml", f"--root-dir={folder}/kubelet", f"--node-ip={ADDRESS}"]
        start("kubelet", config, "--hostname-override=one", *own)
        eventually(lambda: kubectl.attempt("wait", "--for=condition=Ready", "node/one").returncode == 0, 180)
        yield kubectl


def add_volume(kubectl, folder):
    """A ReadWriteMany volume for the next claim, as a storage class would provide."""
    folder.mkdir()
    os.chown(folder, 10001, 10001)
    spec = {"capacity": {"storage": "100Gi"}, "accessModes": ["ReadWriteMany"], "hostPath": {"path": str(folder)}}
    kubectl.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": folder.name}, "spec": spec})
