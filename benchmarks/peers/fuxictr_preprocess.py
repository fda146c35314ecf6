"""FuxiCTR's preprocessing of a Criteo-shaped CSV file. `scale.py` runs this in FuxiCTR's own environment.

Usage: fuxictr_preprocess.py LOG OUTPUT_FOLDER BLOCK_ROWS
"""

import os
import sys

# Keeps Ray on the loopback address, on Linux too, and its usage reports off. Read when Ray is imported.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")

import ray
import ray._private.node
from fuxictr.preprocess import FeatureProcessor, build_dataset

# Ray's dashboard process queries cloud metadata addresses even with usage reports off. The job does not
# need it, and leaving it out only shortens FuxiCTR's time.
assert hasattr(ray._private.node.Node, "start_api_server")
ray._private.node.Node.start_api_server = lambda *_, **__: None

log, output, block_rows = sys.argv[1:]

# The lightest form of the job: counts stay raw, nothing is split, and ids seen once are dropped as ours are.
processor = FeatureProcessor(
    feature_cols=[
        {"name": [f"I{n}" for n in range(1, 14)], "active": True, "dtype": "float", "type": "numeric"},
        {"name": [f"C{n}" for n in range(1, 27)], "active": True, "dtype": "str", "type": "categorical"},
    ],
    label_col={"name": "label", "dtype": "float"},
    dataset_id="scale",
    data_root=output,
)

# FuxiCTR starts a worker for every second core. Doubling the count gives it all of them.
cores = len(os.sched_getaffinity(0))
ray.init(address="local", num_cpus=cores, include_dashboard=False)
os.cpu_count = lambda: 2 * cores
build_dataset(
    processor, train_data=log, data_format="csv", min_categr_count=2, data_block_size=int(block_rows)
)
