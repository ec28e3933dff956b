"""Uncertainty and summaries of an additive model."""

from .base import ModelBase


class Inference(ModelBase):
    pass
