"""The half of the benchmark that is in Python. scripts/bench runs it."""

import os
import sys

# No peer may report on its use. OpenVINO would from its model converter, which it imports only if
# it can, and which is not needed here.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules.update(dict.fromkeys(["openvino.tools.ovc", "openvino_telemetry"]))  # type: ignore[arg-type]
