"""How long do a model's GEMMs take, and which dominate?"""
