"""How long does this GEMM take, and where does the time go?"""
