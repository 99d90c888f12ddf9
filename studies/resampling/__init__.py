"""The statistics that studies share: draws of seeds, selection, rankings and intervals."""
