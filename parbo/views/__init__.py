"""What people see of a study: status, export, figures and the dashboard.
It may import `search`, `record` and what lies below those.
"""
