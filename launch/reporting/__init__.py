"""The studies' side of a launch: the check before training, the report, and `results=`."""
