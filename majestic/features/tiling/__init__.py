"""Which tiling is best, and how many AIUs does it need?"""
