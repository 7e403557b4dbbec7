"""Is it memory-bound or compute-bound?"""
