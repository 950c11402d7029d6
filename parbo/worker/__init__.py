"""What runs beside the objective. Nothing here imports Ray, NumPy or the study."""
