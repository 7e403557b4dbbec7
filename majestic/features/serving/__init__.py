"""How many GPUs does the server replace, at which speed, and what would overturn that?"""
