"""A container image for both Linux platforms, as an OCI archive. It has /tenure and the licences, and nothing else."""

import hashlib
import json
from pathlib import Path
from typing import Any

from . import project
from .bundle import Bundle
from .files import File, as_gzip, as_tar

KIND = "application/vnd.oci.image"


def digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def write(bundles: list[Bundle], out: Path) -> None:
    files = {"oci-layout": File.of('{"imageLayoutVersion": "1.0.0"}')}

    def add(kind: str, data: bytes) -> dict[str, Any]:
        files[f"blobs/{digest(data).replace(':', '/')}"] = File(data)
        return {"mediaType": f"{KIND}.{kind}", "digest": digest(data), "size": len(data)}

    def document(kind: str, **fields: Any) -> bytes:
        return json.dumps({"schemaVersion": 2, "mediaType": f"{KIND}.{kind}", **fields}).encode()

    images = []
    for bundle in bundles:
        layer = as_tar({"tenure": bundle.binary, **bundle.licences})
        machine = {"os": "linux", "architecture": bundle.platform.debian_cpu}
        about = {"version": project.version(), "licenses": bundle.notices.licence, "source": project.repository()}
        labels = {f"org.opencontainers.image.{key}": value for key, value in about.items() if value}
        config = {
            **machine,
            "config": {"Entrypoint": ["/tenure"], "Labels": labels},
            "rootfs": {"type": "layers", "diff_ids": [digest(layer)]},
        }
        manifest = document(
            "manifest.v1+json",
            config=add("config.v1+json", json.dumps(config).encode()),
            layers=[add("layer.v1.tar+gzip", as_gzip(layer))],
        )
        images.append({**add("manifest.v1+json", manifest), "platform": machine})

    index = add("index.v1+json", document("index.v1+json", manifests=images))
    index["annotations"] = {"org.opencontainers.image.ref.name": f"localhost/tenure:{project.version()}"}
    files["index.json"] = File(document("index.v1+json", manifests=[index]))
    (out / "tenure-image.tar").write_bytes(as_tar(files))
