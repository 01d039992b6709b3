"""Injects faults into queries on real servers: `python -m hunt.faults`.

Each must end in the right answer or in an error that names its cause. Afterwards no statement, transaction, thread or
temporary file may be left, and the same connection must answer rightly.
"""
