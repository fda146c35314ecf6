"""One DCNv2 in FuxiCTR, from the files to the test AUC. Arguments: the data section and settings, as JSON."""

import json
import math
import sys

import pandas as pd
from contenders import ids_of, read
from fuxictr_dcn import Settings, best_dcn
from sklearn.metrics import roc_auc_score

if __name__ == "__main__":
    section, settings = map(json.loads, sys.argv[1:])
    frames = read(section)
    scores = best_dcn(frames, ids_of(frames[0]), math.inf, [Settings(**settings)])
    print(roc_auc_score(pd.read_csv(section["test"])["label"], scores))
