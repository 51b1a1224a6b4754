# A pod's image with the five agent CLIs, so that no pod waits for a copy of one.
# From the top of the repo: docker build --file deploy/agent.Dockerfile --tag optio-agent .
FROM python:3.13 AS fetch
COPY . /source
RUN pip install --no-cache-dir --constraint /source/requirements.lock /source \
    && OPTIO_CACHE_DIR=/opt/agents python /source/deploy/fetch_agents.py /opt/agents/bin \
    && rm -rf /opt/agents/downloads \
    && chmod -R a+rX /opt/agents

FROM python:3.13
# The base image has no bytecode and its user can write none, so each start of Python would compile its library again.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ripgrep \
    && rm -rf /var/lib/apt/lists/* \
    && python -m compileall -q /usr/local/lib/python3.13 \
    && useradd --uid 1000 --create-home agent
COPY --from=fetch /opt/agents /opt/agents
ENV PATH=/opt/agents/bin:$PATH
USER 1000
