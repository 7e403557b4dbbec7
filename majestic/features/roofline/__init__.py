"""Is it bound by compute, by its links or by memory?"""
