"""Regression under drift: two months of pretraining, then one reference reading a day."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from tables import print_table

from edgesnn import Runtime
from edgesnn.streams import read_recordings
from edgesnn.training import train

HOURS, SCHEDULES = 24, 5
FORGETTING = (1.0, 0.99, 0.98, 0.95, 0.9)  # least squares gets the best of these for each target
PRIORS = (1.0, 0.1, 0.01, 0.001)  # and of these starting covariances


def least_squares(
    x: np.ndarray, y: np.ndarray, readings: np.ndarray, start: int, forgetting: float, prior: float
) -> np.ndarray:
    """Fitted to the first `start` hours, then recursively. It predicts before it learns."""
    x = np.column_stack([(x - np.nanmean(x[:start], 0)) / np.nanstd(x[:start], 0), np.ones(len(x))])
    complete = np.isfinite(x).all(1)
    fitted = complete[:start] & np.isfinite(y[:start])
    weights = np.linalg.lstsq(x[:start][fitted], y[:start][fitted], rcond=None)[0]
    covariance, predictions = prior * np.eye(x.shape[1]), np.full(len(x) - start, np.nan)
    for hour in np.flatnonzero(complete[start:]):
        row = x[start + hour]
        predictions[hour] = row @ weights
        if np.isfinite(readings[hour]):
            gain = covariance @ row / (forgetting + row @ covariance @ row)
            weights = weights + gain * (readings[hour] - predictions[hour])
            covariance = (covariance - np.outer(gain, row @ covariance)) / forgetting
    return predictions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="air_quality.npz")
    path = parser.parse_args().file
    data, months = read_recordings(path), np.load(path)["batch"]
    (year,), start = data.recordings, int(np.sum(months <= np.unique(months)[1]))
    first_months = replace(year, samples=year.samples[:start], labels=year.labels[:start])
    model = train(replace(data, recordings=[first_months])).model
    samples, truth = year.samples[start:], year.labels[start:]
    scored = np.isfinite(samples).all(1)  # hours without a sensor value are not scored

    def error(predictions: np.ndarray, truth: np.ndarray = truth) -> np.ndarray:
        return np.nanmean(np.abs(predictions - truth)[scored], 0)

    adapted, baselines = [], []
    for seed in range(SCHEDULES):  # each day's reading comes at a random hour
        days = np.arange(len(truth) // HOURS)
        hours = HOURS * days + np.random.default_rng(seed).integers(HOURS, size=len(days))
        readings = np.full_like(truth, np.nan)
        readings[hours] = truth[hours]
        adapted.append(error(Runtime(model).process(samples, readings).values))
        baselines.append(
            [
                [
                    error(least_squares(year.samples, y, given, start, factor, prior), y[start:])
                    for y, given in zip(year.labels.T, readings.T, strict=True)
                ]
                for factor in FORGETTING
                for prior in PRIORS
            ]
        )
    rows = {
        "Frozen": error(Runtime(model).process(samples).values),
        "Recursive least squares": np.mean(baselines, 0).min(0),
        "edgesnn": np.mean(adapted, 0),
    }
    print_table(["Mean absolute error", *data.target_names], rows, digits=3)


if __name__ == "__main__":
    main()
