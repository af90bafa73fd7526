"""The packages' side of flavorman. Facts are read, the judge finds what is wrong, and the planner finds a change."""
