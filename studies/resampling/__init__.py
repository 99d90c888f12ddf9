"""The statistics that studies share: resampling of seeds, selection, rankings and intervals."""
