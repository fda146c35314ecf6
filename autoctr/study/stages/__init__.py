"""From finished trials to the saved model: finalists and the ensemble."""
