"""What do the numbers rest on, and what do my timings say?"""
