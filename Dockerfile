FROM python:3.14-slim AS base

FROM base AS build
# The URL of a PyTorch index, such as the CPU one. Without it, torch comes with 5 GB of CUDA.
ARG TORCH_INDEX
COPY constraints.txt /source/
RUN python3 -m venv /opt/scanwarden \
    && /opt/scanwarden/bin/pip install --no-cache-dir --no-deps --constraint /source/constraints.txt \
        ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch
COPY pyproject.toml README.md /source/
COPY config /source/config
COPY models /source/models
COPY service /source/service
RUN /opt/scanwarden/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[cluster]'

FROM base
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home scanwarden \
    && install -d -o scanwarden -g scanwarden -m 700 /data
COPY --from=build /opt/scanwarden /opt/scanwarden
ENV PATH=/opt/scanwarden/bin:$PATH
ENV SCANWARDEN_STORAGE__DATA_DIR=/data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 11112 8080
# It tries HTTP and HTTPS on port 8080, within the container.
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s CMD ["python3", "-c", "import httpx, sys\nfor scheme in ('http', 'https'):\n try: sys.exit(httpx.get(f'{scheme}://127.0.0.1:8080/healthz', verify=False, trust_env=False).is_error)\n except httpx.TransportError: pass\nsys.exit(1)"]
ENTRYPOINT ["scanwarden"]
# The ports are on the container's loopback until these settings open them. deploy/ has an example.
CMD ["serve", "--config", "/etc/scanwarden/scanwarden.toml"]
