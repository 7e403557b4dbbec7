"""Up to which batch size is batching free?"""
