"""Threads and queues: prefetching, taking turns, and the guard on calls."""
