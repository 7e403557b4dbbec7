"""Which hardware change pays most on my mix of work?"""
