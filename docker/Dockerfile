# From the repository's root: docker build --file docker/Dockerfile --tag sqlfeat .
FROM python:3.12-slim

COPY pyproject.toml README.md LICENSE /src/
COPY sql_templates /src/sql_templates
COPY sqlfeat /src/sqlfeat
RUN pip install --no-cache-dir "/src[demo]" \
    && rm -r /src \
    && useradd --create-home --uid 1000 sqlfeat \
    && install --directory --owner sqlfeat /work
COPY docker/load_demo.py /opt/load_demo.py

USER sqlfeat
WORKDIR /work
ENTRYPOINT ["sqlfeat"]
CMD ["--help"]
