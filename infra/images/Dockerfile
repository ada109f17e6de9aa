# Four targets: cpu and cuda run the pipeline's steps, serving is the service, and mlflow the tracking server.
# BASE is any glibc image with Python 3.14 and its venv module.
ARG BASE=docker.io/library/python:3.14-slim-trixie

# `--build-context wheels=DIRECTORY` replaces this stage, to install torch from a file.
FROM scratch AS wheels

FROM ${BASE} AS requirements
COPY infra/images/export_requirements.py pyproject.toml /tmp/
RUN python3.14 /tmp/export_requirements.py /tmp/pyproject.toml /requirements

FROM ${BASE} AS base
COPY infra/images/install.sh /tools/
# constraints.txt has torch's version, and requirements.lock all other versions.
COPY requirements.lock /opt/pins/
COPY --from=requirements /requirements/constraints.txt /opt/pins/
WORKDIR /opt/pins
RUN --mount=type=secret,id=ca --mount=type=secret,id=env \
    python3.14 -m venv /tmp/pip \
    && sh /tools/install.sh /tmp/pip/bin/pip install --target /tools "$(grep -o '^uv==[0-9.]*' requirements.lock)" \
    && rm -r /tmp/pip && python3.14 -m venv --without-pip /opt/venv \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp oncolatent \
    # Mount points for a volume and for the artifacts of Kubeflow's launcher. Only root could create them later.
    && install -d -o 10001 -g 0 -m 775 /data /gcs /minio /s3
# /tmp is the only writable directory in a pod with a read-only root file system.
ENV PATH=/opt/venv/bin:/opt/oncolatent/bin:/usr/local/bin:/usr/bin:/bin PYTHONPATH=/opt/oncolatent PYTHONUNBUFFERED=1 \
    HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba GIT_PYTHON_REFRESH=quiet MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR=false \
    DO_NOT_TRACK=true BENTOML_DO_NOT_TRACK=true DVC_NO_ANALYTICS=true MLFLOW_DISABLE_TELEMETRY=true

FROM base AS package
COPY . /source
RUN --mount=type=secret,id=ca --mount=type=secret,id=env \
    sh /tools/install.sh uv pip install --no-deps --target /package /source

FROM base AS stack
COPY --from=requirements /requirements/training.txt ./
# Excludes torch, whose build differs, so that both training images share this layer.
RUN --mount=type=secret,id=ca --mount=type=secret,id=env \
    echo torch >/tmp/excludes \
    && sh /tools/install.sh uv pip install -c requirements.lock -r training.txt --excludes /tmp/excludes \
    && rm /tmp/excludes

FROM stack AS torch-cpu
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN --mount=type=secret,id=ca --mount=type=secret,id=env \
    --mount=type=bind,from=wheels,target=/wheels \
    sh /tools/install.sh uv pip install --no-deps --find-links /wheels ${TORCH_INDEX:+--default-index "$TORCH_INDEX"} torch \
    && sh /tools/install.sh uv pip install -c requirements.lock torch

# PyPI's torch includes the CUDA libraries. The node supplies only the driver.
FROM stack AS torch-cuda
RUN --mount=type=secret,id=ca --mount=type=secret,id=env \
    sh /tools/install.sh uv pip install -c requirements.lock torch
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64

FROM torch-cpu AS cpu
# `bentoml build` requires uv.
ENV PATH=$PATH:/tools/bin
COPY --from=package /package /opt/oncolatent
USER 10001:10001
WORKDIR /tmp
CMD ["oncolatent", "--help"]

FROM torch-cuda AS cuda
# `bentoml build` requires uv.
ENV PATH=$PATH:/tools/bin
COPY --from=package /package /opt/oncolatent
USER 10001:10001
WORKDIR /tmp
CMD ["oncolatent", "--help"]

FROM base AS serving
COPY --from=requirements /requirements/serving.txt ./
RUN --mount=type=secret,id=ca --mount=type=secret,id=env \
    sh /tools/install.sh uv pip install -c requirements.lock -r serving.txt
COPY --from=package /package /opt/oncolatent
COPY serving/service.py /opt/service/
# The image contains no model. The service is ready once it has loaded a champion, and then polls the aliases.
ENV BENTOML_HOME=/tmp/bentoml \
    ONCOLATENT_WATCH="models:/oncolatent-ufdn@champion models:/oncolatent-vae@champion models:/oncolatent-vae-bulk@champion"
USER 10001:10001
WORKDIR /opt/service
# Binds loopback unless the arguments include --host.
CMD ["bentoml", "serve", "service:Oncolatent"]

FROM base AS mlflow
COPY --from=requirements /requirements/mlflow.txt ./
RUN --mount=type=secret,id=ca --mount=type=secret,id=env \
    sh /tools/install.sh uv pip install -c requirements.lock -r mlflow.txt
COPY infra/images/mlflow_server.py /opt/
USER 10001:10001
WORKDIR /tmp
CMD ["python3", "/opt/mlflow_server.py"]
