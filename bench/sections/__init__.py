"""The sections of bench/run.py. Each takes the options of that command and prints a table."""
