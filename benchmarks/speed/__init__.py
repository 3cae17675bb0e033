"""The parts of peer_speed.py: the workloads, the runners, the timing and the report."""
