"""The chosen features: saved, loaded, edited, checked against a database, applied and exported."""

from sqlfeat.plan.model import Plan

__all__ = ["Plan"]
