"""What runs beside the objective: its log, timeout, children, reports and outcome.
It may import `record` and `usercode`, but nothing that loads Ray or the study.
"""
