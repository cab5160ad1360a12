# One image for every node of a KubeRay cluster. torch brings its own CUDA, so a GPU node needs only NVIDIA driver 580.
FROM rayproject/ray:2.61.0-py311

# Triton builds its launchers with a C compiler.
USER root
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
USER 1000

# torch is most of the image, so it has a layer that outlasts changes to the code.
COPY --chown=1000 constraints.txt /jat-gnn/
RUN pip install --no-cache-dir --constraint /jat-gnn/constraints.txt torch

COPY --chown=1000 pyproject.toml README.md /jat-gnn/
COPY --chown=1000 jat /jat-gnn/jat
COPY --chown=1000 pipeline /jat-gnn/pipeline
COPY --chown=1000 jobs /jat-gnn/jobs
RUN pip install --no-cache-dir --constraint /jat-gnn/constraints.txt /jat-gnn
