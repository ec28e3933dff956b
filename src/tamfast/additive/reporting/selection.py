"""The groups and terms that a report is asked to show."""

from typing import Any

import numpy as np

from ...data.frames import suggest
from ...data.labels import plain_label
from ..design.layout import Layout


def _select(asked: Any, known: list[Any], noun: str) -> list[int]:
    if asked is None:
        return list(range(len(known)))
    position = {label: i for i, label in enumerate(known)}
    labels = [
        tuple(map(plain_label, label)) if isinstance(label, tuple) else plain_label(label)
        for label in (asked if isinstance(asked, list | range | np.ndarray) else [asked])
    ]
    if not labels:
        raise ValueError(f"the list of {noun}s is empty")
    for label in labels:
        if label not in position:
            raise ValueError(f"the model has no {noun} {label!r}; {suggest(label, known)}")
    return [position[label] for label in labels]


def select_groups(layout: Layout, group: Any) -> list[int]:
    """The positions of one label, of a list of them, or of all for None."""
    if group is not None and not layout.spec.group_columns:
        raise ValueError("this model has no groups, so it takes no group=")
    return _select(group, layout.survey.groups, "group")


def select_terms(layout: Layout, terms: Any) -> list[int]:
    """The positions of one name, of a list of them, or of all for None."""
    return _select(terms, layout.names, "term")


def group_name(layout: Layout) -> str:
    return ", ".join(map(str, layout.spec.group_columns))
