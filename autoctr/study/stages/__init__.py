"""The stages of a search. `plan` lists them."""
