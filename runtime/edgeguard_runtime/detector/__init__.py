"""Python's side of the C API."""

from edgeguard_runtime.detector.detector import Detector
from edgeguard_runtime.detector.radio_links import RadioLinks
from edgeguard_runtime.detector.result import Result
from edgeguard_runtime.detector.traffic import Traffic

__all__ = ["Detector", "RadioLinks", "Result", "Traffic"]
