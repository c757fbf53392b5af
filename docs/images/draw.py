"""Draws the pictures that the README and the docs show."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import betastar as bs

degrees = np.arange(-10, 41, 3)
belief = np.exp(-((degrees[:, None] - degrees) ** 2) / (2 * 6**2))
need = np.exp(-((degrees - 15) ** 2) / (2 * 14**2))
labels = [f"{degree} °C".replace("-", "−") for degree in degrees]
curve = bs.frontier(bs.Joint.from_channel(need, belief / belief.sum(axis=1, keepdims=True), labels))
lexicons = {"cold, mild, hot": np.digitize(degrees, [7, 22]), "mild, harsh": np.digitize(degrees, [7, 22]) == 1}

figure = Figure(figsize=(12, 3.9), dpi=100, layout="constrained")
plane, sweep, heat = figure.subplots(1, 3, width_ratios=[5, 4.2, 2.8])
curve.plot(plane, lexicons)
curve.plot_beta(sweep)
curve.knee().plot(heat)
figure.savefig(Path(__file__).with_name("overview.png"))
