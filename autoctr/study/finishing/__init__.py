"""Learning from the validation rows too: refitting and bagging the best runs."""
