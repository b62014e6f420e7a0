"""In-context regression with sequentially correlated tokens (Letey et al., 2026)."""

from ice_nb.correlated.asymptotics import asymptotic_error, effective_length, theory
from ice_nb.correlated.attention import train_attention
from ice_nb.correlated.probes import bayes_floor, last_label_risk
from ice_nb.correlated.prompts import Regression, exponential, power_law
from ice_nb.correlated.reduced import best_weights, risk, train_reduced
from ice_nb.correlated.worth import prompt_worth

__all__ = [
    "Regression",
    "asymptotic_error",
    "bayes_floor",
    "best_weights",
    "effective_length",
    "exponential",
    "last_label_risk",
    "power_law",
    "prompt_worth",
    "risk",
    "theory",
    "train_attention",
    "train_reduced",
]
