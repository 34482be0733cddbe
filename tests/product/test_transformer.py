"""The scikit-learn transformer."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sqlfeat
from sqlfeat import FeatureTransformer, InputError
from tests.product import shop


def test_a_plan_transforms_frames_in_their_order(shop_store):
    rows = list(reversed(shop.EXPECTED))
    expected = np.array([shop.EXPECTED[row] for row in rows], dtype=float)
    frame = pd.DataFrame(rows, columns=["customer", "cutoff"], index=[7, 5, 6])
    with sqlfeat.connect(shop_store.source) as db:
        step = clone(FeatureTransformer(db, plan=shop.plan()).set_output(transform="pandas"))
        with pytest.raises(NotFittedError):
            step.transform(frame)
        found = step.fit_transform(frame)
        pd.testing.assert_frame_equal(
            found, pd.DataFrame(expected, frame.index, ["recent", "spent", "ratio"])
        )

        found = step.set_output(transform="polars").transform(pl.from_pandas(frame))
        assert found.columns == ["recent", "spent", "ratio"]
        np.testing.assert_array_equal(found.to_numpy(), expected)
        with pytest.raises(InputError, match="cutoff"):
            step.transform(frame[["customer"]])


def test_each_fold_searches_on_its_own_rows(store):
    shop.fill_at_random(store)
    store.drop("labels")
    labels = shop.random_tables(200)["labels"].to_pandas()
    x, y = labels.drop(columns="churned"), labels["churned"]
    step = FeatureTransformer(store.source, shop.TASK, max_candidates=30)
    pipeline = make_pipeline(step, SimpleImputer(), StandardScaler(), LogisticRegression())
    assert cross_val_score(pipeline, x, y, cv=2, scoring="roc_auc", error_score="raise").min() > 0.85


def test_the_frame_takes_the_place_of_the_label_table(shop_folder):
    labels = pl.from_arrow(shop.random_tables()["labels"]).head(300)
    x, y = labels.drop("churned"), labels["churned"]
    step = FeatureTransformer(shop_folder, shop.TASK, max_candidates=30).fit(x, y)
    assert len(step.result_.table) == 300
    assert list(step.get_feature_names_out()[1:]) == list(step.result_.plan.features)
    found = pickle.loads(pickle.dumps(step)).transform(x)
    np.testing.assert_array_equal(found[:, 0], x["age"])
    np.testing.assert_allclose(found[:, 1], step.result_.table[4].to_numpy())
