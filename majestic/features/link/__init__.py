"""What link keeps an array computing?"""
