"""Real database servers, a TCP relay and TPC-H, shared by the tests and the benchmark. Not part of the wheel."""
