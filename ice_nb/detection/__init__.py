"""From samples and pilots to probabilities of symbols, on frames and on grids."""

from ice_nb.detection.detector import Detector, Task, from_joint
from ice_nb.detection.result import Allocation, Detection, Distortion, Spectrum

__all__ = ["Allocation", "Detection", "Detector", "Distortion", "Spectrum", "Task", "from_joint"]
