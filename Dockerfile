# For amd64 and arm64: docker buildx build --platform linux/amd64,linux/arm64 .
FROM python:3.11-slim-bookworm AS base
# Kernels for a generic CPU, because the image will not run on the machine that built it.
ENV PATH=/opt/drivenorm/bin:$PATH \
    NUMBA_CACHE_DIR=/opt/drivenorm/kernels \
    NUMBA_CPU_NAME=generic

FROM base AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY agent agent
COPY simulators simulators
RUN python -m venv /opt/drivenorm \
    && pip install --no-cache-dir --only-binary=:all: . \
    && drivenorm compile

FROM base
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin drivenorm \
    && install -d -o drivenorm -g drivenorm -m 0700 /var/lib/drivenorm
COPY --from=build /opt/drivenorm /opt/drivenorm
ENV DRIVENORM_STATE=/var/lib/drivenorm
USER 10001:10001
VOLUME /var/lib/drivenorm
# The check sees no flags of the daemon's: give the vehicle and the broker in the environment,
# or in the file that DRIVENORM_CONFIG names.
HEALTHCHECK --interval=30s --timeout=20s --start-period=60s CMD ["drivenorm", "health"]
ENTRYPOINT ["drivenorm"]
CMD ["run"]
