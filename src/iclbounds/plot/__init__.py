"""Figures. Each function draws on `ax` or on a new Figure, and leaves pyplot alone."""

from iclbounds.plot.audits import plot_audit
from iclbounds.plot.ball_figure import plot_ball
from iclbounds.plot.decisions import plot_comparison, plot_trust
from iclbounds.plot.network import plot_network
from iclbounds.plot.predictor import plot_drift, plot_formats
from iclbounds.plot.steps import plot_rollout, plot_steps
from iclbounds.plot.study_figures import plot_curves
from iclbounds.plot.theorems import plot_anchors, plot_chain, plot_cube, plot_predictor

__all__ = [
    "plot_anchors",
    "plot_audit",
    "plot_ball",
    "plot_chain",
    "plot_comparison",
    "plot_cube",
    "plot_curves",
    "plot_drift",
    "plot_formats",
    "plot_network",
    "plot_predictor",
    "plot_rollout",
    "plot_steps",
    "plot_trust",
]
