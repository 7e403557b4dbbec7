"""Does it fit in SRAM, and if not, what does?"""
