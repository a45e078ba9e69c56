"""Latitudes and longitudes: distances, unit vectors, and the seam at longitude 180."""

import numpy as np

from _two_numbers.base.arrays import Floats, Ints, sum_by

_RADIUS = 6371.0088  # km


def distance(places: Floats, others: Floats) -> Floats:
    """Great-circle distances in km, as (rows, 1)."""
    first, second = np.radians(places), np.radians(others)
    halves = np.sin((first - second) / 2) ** 2
    haversine = halves[:, :1] + np.cos(first[:, :1]) * np.cos(second[:, :1]) * halves[:, 1:]
    return 2 * _RADIUS * np.arcsin(np.sqrt(np.clip(haversine, 0, 1)))


def to_vectors(places: Floats) -> Floats:
    lat, lon = np.radians(places).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def to_places(vectors: Floats) -> Floats:
    x, y, z = vectors.T
    return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))


def nearest(places: Floats, anchors: Floats) -> Floats:
    """The same places, with each longitude written within 180 degrees of its anchor's."""
    turns = np.round((anchors[:, 1] - places[:, 1]) / 360)
    return np.column_stack([places[:, 0], places[:, 1] + 360 * turns])


def unwrapped(places: Floats, groups: Ints, fit: Ints) -> Floats:
    """Longitudes that run on past 180 within each group, so that their means make sense.

    Each is written nearest to its group's centre on the rows `fit`, and each centre nearest to
    that of all those rows. So it does not matter where the globe is cut.
    """
    sums = sum_by(groups[fit], to_vectors(places[fit]), groups.max() + 1)
    overall = sums.sum(0, keepdims=True)
    sums[~sums.any(1)] = overall
    return nearest(places, nearest(to_places(sums), to_places(overall))[groups])
