"""Score a claim from its feature frames, with onnxruntime and no edge-verify.

    python examples/onnx_alone.py BUNDLE.onnx SPEAKER CLAIM.npz

docs/onnx.md describes the graph, and shows how to make CLAIM.npz from audio.
"""

import json
import os
import sys

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when onnxruntime loads
import onnxruntime

FALSE_ACCEPT_RATE = "0.01"

bundle, name, claim_path = sys.argv[1:]
session = onnxruntime.InferenceSession(bundle, providers=["CPUExecutionProvider"])
metadata = session.get_modelmeta().custom_metadata_map
claim = np.load(claim_path)

speaker = json.loads(metadata["speakers"])[name]
number = speaker["telephone" if claim["telephone"] else "wideband"]
pipeline = json.loads(metadata["pipelines"])[number]

[score], [threshold] = session.run(
    ["scores", "thresholds"],
    {
        "frames": claim["frames"].astype(np.float32),
        "quality": claim["quality"].astype(np.float32),
        "pipeline": np.array(number, np.int64),
        "rows": np.array([speaker["row"]], np.int64),
        "bar": np.array(pipeline["bars"][FALSE_ACCEPT_RATE], np.float32),
    },
)
decision = "accept" if score > threshold else "reject"
print(f"{decision}: score {score:.3f}, threshold {threshold:.3f}")
