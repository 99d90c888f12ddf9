"""Compiling a sweep for an accelerator that is not there, and counting what comes out."""
