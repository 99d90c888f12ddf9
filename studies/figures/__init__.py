"""Figures fit for a paper. `import studies` leaves these out, since matplotlib loads slowly."""
