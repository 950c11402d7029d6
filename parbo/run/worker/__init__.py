"""What runs beside the objective: its log, timeout, children, reports and outcome.
It may import `record`, `space` and `usercode`, but nothing that loads Ray or the study.
"""

# Names a folder. Whoever kills a worker for lack of memory first makes a file there, named by pid.
MEMORY_KILLS = "PARBO_MEMORY_KILLS"
