"""How does it stand against one GPU, or a pinned baseline?"""
