"""Training time against the gap to Bayes, on the CPU. Seconds are those of the training loop, sampling included."""

import tempfile

import ice_nb as ice

RUNS = [  # Purpose, scenario, preset, changes.
    ("gap of 0.05", "time-varying", "predictive", {"steps": 48, "batch_size": 32, "learning_rate": 0.02}),
    ("gap of 0.05", "time-varying", "predictive", {"steps": 64, "batch_size": 48, "learning_rate": 0.02}),
    ("gap of 0.05", "time-varying", "gpt2", {"steps": 3000, "batch_size": 128, "width": 64, "layers": 4}),
    ("30 seconds", "time-varying", "predictive", {"steps": 2400, "batch_size": 128, "components": 4}),
    ("30 seconds", "time-invariant", "predictive", {"steps": 2000, "batch_size": 128, "components": 8}),
]


def rows() -> list[dict]:
    found = []
    for purpose, scenario, model, changes in [RUNS[0], *RUNS]:  # The first run only warms up.
        link = ice.scenario(scenario)
        with tempfile.TemporaryDirectory() as folder:
            receiver = ice.train(link, folder, model, device="cpu", progress=False, **changes)
        scores = ice.evaluate({model: receiver}, link, frames=2000, by_position=False).iloc[0]
        found.append({"purpose": purpose, "scenario": scenario, "model": receiver.name,
                      "settings": ", ".join(f"{k}={v}" for k, v in changes.items()),
                      "seconds": receiver.info["seconds"], "gap": scores.gap, "gap_ci": scores.gap_ci})
    return found[1:]
