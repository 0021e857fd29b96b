"""Joins operators, the driver and result files: run, check, sweep, tune and benchmark."""
