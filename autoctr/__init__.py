"""AutoML search for click-through-rate models."""
