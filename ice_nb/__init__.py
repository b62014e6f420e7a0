"""In-context estimation: from samples and a few pilots to calibrated symbol probabilities."""

__version__ = "0.4.0"

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ice_nb.interop.sionna_block import SionnaDetector as SionnaDetector
    from ice_nb.interop.sionna_block import grid_from_sionna as grid_from_sionna
    from ice_nb.experiment.coded import error_rates as error_rates
    from ice_nb.experiment.curves import error_curves as error_curves
    from ice_nb.experiment.curves import plot_error_curves as plot_error_curves
    from ice_nb.interop.onnx_export import export_onnx as export_onnx
    from ice_nb.experiment.evaluation import evaluate as evaluate
    from ice_nb.front_door import detect as detect
    from ice_nb.experiment.store import load as load
    from ice_nb.experiment.training import train as train
    from ice_nb.files import open_recording as open_recording
    from ice_nb.files import read_array as read_array
    from ice_nb.links.channels import Channel as Channel
    from ice_nb.links.channels import Clarke as Clarke
    from ice_nb.links.channels import Gaussians as Gaussians
    from ice_nb.links.channels import GaussMarkov as GaussMarkov
    from ice_nb.links.channels import LineOfSight as LineOfSight
    from ice_nb.links.channels import Mixture as Mixture
    from ice_nb.links.channels import Rayleigh as Rayleigh
    from ice_nb.links.channels import Rician as Rician
    from ice_nb.links.coding import CodedLink as CodedLink
    from ice_nb.links.converters import Quantized as Quantized
    from ice_nb.links.finding import NoSlotFound as NoSlotFound
    from ice_nb.links.grid import Grid as Grid
    from ice_nb.links.grid import comb_grid as comb_grid
    from ice_nb.links.hardware import Amplifier as Amplifier
    from ice_nb.links.hardware import ClockOffset as ClockOffset
    from ice_nb.links.hardware import IQImbalance as IQImbalance
    from ice_nb.links.hardware import Waveform as Waveform
    from ice_nb.links.impairments import FrequencyOffset as FrequencyOffset
    from ice_nb.links.impairments import PhaseNoise as PhaseNoise
    from ice_nb.links.link import Link as Link
    from ice_nb.links.link import scenario as scenario
    from ice_nb.links.measured import Measured as Measured
    from ice_nb.links.ofdm import Ofdm as Ofdm
    from ice_nb.links.slot_sources import MeasuredSlots as MeasuredSlots
    from ice_nb.links.slot_sources import RecordedSlots as RecordedSlots
    from ice_nb.links.slot_sources import SlotLink as SlotLink
    from ice_nb.links.slots import Multipath as Multipath
    from ice_nb.links.slots import TimingOffset as TimingOffset
    from ice_nb.links.standard import CDL as CDL
    from ice_nb.links.standard import TDL as TDL
    from ice_nb.posterior import known_channel_log_posterior as known_channel_log_posterior
    from ice_nb.receivers.exact import baseline as baseline
    from ice_nb.receivers.receiver import Receiver as Receiver
    from ice_nb.receivers.scoring import detect_known_channel as detect_known_channel
    from ice_nb.signals import Constellation as Constellation
    from ice_nb.signals import llr as llr
    from ice_nb.signals import snr_db_from_ebno as snr_db_from_ebno

# Each name is imported on first use, so that `ice-nb --help` does not wait for PyTorch.
_PUBLIC = {
    "receivers.exact": "baseline",
    "links.channels": "Channel Clarke Gaussians GaussMarkov LineOfSight Mixture Rayleigh Rician",
    "links.converters": "Quantized",
    "interop.sionna_block": "SionnaDetector grid_from_sionna",
    "experiment.coded": "error_rates",
    "links.coding": "CodedLink",
    "experiment.curves": "error_curves plot_error_curves",
    "interop.onnx_export": "export_onnx",
    "experiment.evaluation": "evaluate",
    "front_door": "detect",
    "experiment.store": "load",
    "experiment.training": "train",
    "files": "open_recording read_array",
    "links.finding": "NoSlotFound",
    "links.grid": "Grid comb_grid",
    "links.hardware": "Amplifier ClockOffset IQImbalance Waveform",
    "links.impairments": "FrequencyOffset PhaseNoise",
    "links.link": "Link scenario",
    "links.measured": "Measured",
    "links.ofdm": "Ofdm",
    "links.slot_sources": "MeasuredSlots RecordedSlots SlotLink",
    "links.slots": "Multipath TimingOffset",
    "posterior": "known_channel_log_posterior",
    "receivers.receiver": "Receiver",
    "receivers.scoring": "detect_known_channel",
    "signals": "Constellation llr snr_db_from_ebno",
    "links.standard": "CDL TDL",
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ice_nb' has no attribute {name!r}")
    return getattr(import_module(f"ice_nb.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
