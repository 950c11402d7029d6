"""What has happened: trials, events, goals, the history, its journal and the writer's claim.
It may import `space` and `usercode`.
"""
