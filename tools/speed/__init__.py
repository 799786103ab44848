"""Times BERT Zoo beside its peers. docs/speed.md gives the method."""

import os
import sys

# ONNX Runtime, OpenVINO and NNCF report their use to their makers, as soon as they are imported. That is switched off
# here, because this file runs before any module that imports them.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # if it cannot be imported, both use a stub
