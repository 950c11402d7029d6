# From the project's root:
#   docker build -f clusters/Dockerfile -t registry.example.com/parbo:latest .
FROM rayproject/ray:2.61.0-py311-cpu

COPY --chown=ray pyproject.toml README.md LICENSE /tmp/parbo/
COPY --chown=ray parbo /tmp/parbo/parbo
RUN pip install --no-cache-dir "/tmp/parbo[jobs]" && rm -r /tmp/parbo

# The objective's libraries go here. Its own code is sent when the sweep is submitted.
# RUN pip install --no-cache-dir scikit-learn
