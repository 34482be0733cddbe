"""profile.json: what was usual in a run's sources, label rows, features and predictions."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pydantic

from sqlfeat.errors import InputError
from sqlfeat.monitoring.bands import Band
from sqlfeat.schema.model import Table

PROFILE_FILE = "profile.json"


@dataclass(frozen=True)
class Parent:
    columns: tuple[str, ...]  # of the child
    table: Table  # with the columns that those refer to, and no others


@dataclass(frozen=True)
class TableProfile:
    table: str
    period: float | None  # None where the table is taken whole
    bands: tuple[Band, ...]
    parents: tuple[Parent, ...] = ()
    longest_silence: float | None = None  # None where rows come too seldom to be missed


@dataclass(frozen=True)
class FeatureProfile:
    edges: tuple[float, ...]  # its deciles
    shares: tuple[float, ...]  # of the rows up to each edge, of those beyond, and of NULLs
    bands: tuple[Band, ...]


class Profile(pydantic.BaseModel, frozen=True, allow_inf_nan=False):
    format_version: Literal[2] = 2
    sources: tuple[TableProfile, ...]
    label_rows: TableProfile | None
    features: tuple[FeatureProfile, ...]  # in the model's order
    prediction: FeatureProfile

    @classmethod
    def beside(cls, folder: Path) -> Profile | None:
        """None where the run kept none."""
        path = folder / PROFILE_FILE
        try:
            return cls.model_validate_json(path.read_bytes().decode("utf-8-sig"))
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            reason = (
                error.strerror if isinstance(error, OSError) else "it is not a profile that sqlfeat saved"
            )
            raise InputError(f"profile {path}: {reason}. Remove it, or run `sqlfeat score` again.") from error
