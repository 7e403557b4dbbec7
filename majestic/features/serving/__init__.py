"""How many people can it serve, and does it beat a node of GPUs?"""
