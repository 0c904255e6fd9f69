FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY policies policies
COPY proxy proxy
RUN python -m venv /opt/context-mode \
 && /opt/context-mode/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.13-slim
RUN useradd --system --uid 10001 --no-create-home context-mode \
 && install --directory --owner context-mode --mode 700 /data
COPY --from=build /opt/context-mode /opt/context-mode
ENV PATH=/opt/context-mode/bin:$PATH \
    CONTEXT_MODE_HOST=0.0.0.0 \
    CONTEXT_MODE_PORT=8787 \
    CONTEXT_MODE_DATA_DIR=/data
USER 10001
VOLUME /data
EXPOSE 8787
HEALTHCHECK --interval=15s --timeout=5s --start-period=20s \
  CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['CONTEXT_MODE_PORT'])); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["context-mode"]
CMD ["serve"]
