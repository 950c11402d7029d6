"""Ask and tell, and what opening a study takes: resume, warm start and earlier studies.
It may import `options`, `views`, `search` and what lies below those.
"""
