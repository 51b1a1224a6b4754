# The API and the worker. From the top of the repo: docker build --file deploy/Dockerfile --tag optio .
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/optio \
    && /opt/optio/bin/pip install --no-cache-dir --constraint /source/requirements.lock /source

FROM python:3.13-slim
# Local sandboxes have only this image's programs, so the second line of packages is for agents.
# The base image has no bytecode and its user can write none, so each start of Python would compile its library again.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git tini \
        curl make patch procps ripgrep unzip xz-utils \
    && rm -rf /var/lib/apt/lists/* \
    && python -m compileall -q /usr/local/lib/python3.13 \
    && useradd --uid 1000 --create-home optio \
    && install --directory --owner optio --mode 700 /data /cache
COPY --from=build /opt/optio /opt/optio
ENV PATH=/opt/optio/bin:$PATH OPTIO_DATA_DIR=/data OPTIO_CACHE_DIR=/cache OPTIO_HOST=0.0.0.0 \
    OPTIO_LOG_FORMAT=json OPTIO_LOG_LEVEL=info
USER 1000
EXPOSE 4000
# Local sandboxes are orphaned on purpose, so something must reap them.
ENTRYPOINT ["tini", "--", "optio"]
CMD ["api"]
