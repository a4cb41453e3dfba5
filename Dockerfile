# Any base will do that has python3 (3.11 or later) with its venv module.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY requirements/image.txt requirements/demo.txt ./
# pip and the build back end stay in /builder. demo.txt holds the back end's versions.
RUN python3 -m venv /builder \
    && python3 -m venv --without-pip /opt/podberth \
    && /builder/bin/pip --python /opt/podberth/bin/python install --no-deps --require-hashes --only-binary :all: -r image.txt \
    && sed -n 's/^\([a-z].*\) \\$/\1/p' demo.txt > versions.txt \
    && /builder/bin/pip install -c versions.txt hatchling
COPY pyproject.toml README.md ./
COPY scheduler scheduler
RUN /builder/bin/python -m hatchling build --target wheel \
    && /builder/bin/pip --python /opt/podberth/bin/python install --no-deps dist/*.whl \
    && cd /opt/podberth/lib/python3*/site-packages \
    && find numpy -type d -name tests -prune -exec rm -r {} + \
    && rm -r numpy/f2py numpy/_core/include

FROM ${BASE_IMAGE}
COPY --from=build /opt/podberth /opt/podberth
# podberth does no linear algebra, so numpy need not start a thread for each of the node's cores.
ENV PATH=/opt/podberth/bin:/usr/local/bin:/usr/bin:/bin PYTHONUNBUFFERED=1 OPENBLAS_NUM_THREADS=1
# The webhook's key passes through a file. This folder is in memory, and writable under a read-only root.
ENV TMPDIR=/dev/shm
USER 65532:65532
EXPOSE 10290
ENTRYPOINT ["podberth"]
CMD ["run", "--listen=0.0.0.0:10290"]
