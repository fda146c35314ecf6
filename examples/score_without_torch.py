"""Score raw rows with the folder that `autoctr onnx` wrote, without torch.

python score_without_torch.py model-onnx rows.csv > scores.csv
"""

import sys

from autoctr import Scorer

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print("probability", *Scorer(sys.argv[1]).score(sys.argv[2]), sep="\n")
