"""The HTML report of a study.

`study_results` reads the records, `evaluation` scores the models with the functions in `analysis`, `sections`
turns both into text, tables and figures, and `page` renders them. `assemble` runs these steps.
"""
