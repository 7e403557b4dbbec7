"""How busy is a generic systolic array?"""
