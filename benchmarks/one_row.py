"""Usage: python one_row.py RUN URL VIEW...

Times `predict` on each view of one row, over an open connection. It runs with any release of sqlfeat.
"""

import json
import sys
import warnings
from time import perf_counter

import sqlfeat

if __name__ == "__main__":
    run, url, *views = sys.argv[1:]
    warnings.simplefilter("ignore")
    found = {"times": [], "probabilities": []}
    with sqlfeat.connect(url) as db:
        sqlfeat.predict(run, db, views[0])  # the imports
        for view in views:
            began = perf_counter()
            rows = sqlfeat.predict(run, db, view)
            found["times"].append(perf_counter() - began)
            found["probabilities"].append(rows["probability"][0].as_py())
    print(json.dumps(found))
