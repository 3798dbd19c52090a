# passmilld, its worker and the client. docs/deploying.md says how to run it.
#
#   docker build --build-arg ACCEPT_CUDA_EULA=yes -t passmill .

ARG BASE=debian:bookworm-slim
# Any image that has /bin/micromamba.
ARG MICROMAMBA=mambaorg/micromamba:2

FROM ${MICROMAMBA} AS micromamba

FROM ${BASE} AS vendors
RUN apt-get update -q && apt-get install -qy --no-install-recommends ca-certificates
COPY --from=micromamba /bin/micromamba /usr/local/bin/
COPY deploy/container/fetch-vendor-files /usr/local/bin/
# NVIDIA lets you install ptxas, but not pass it on. So it is left out unless you accept the licence.
ARG ACCEPT_CUDA_EULA=no
# Such as "13.0 12.9". Each is a toolchain for builds, and the first one's ptxas assembles the rest.
# None means 13.0.
ARG CUDA_VERSIONS=
RUN fetch-vendor-files /vendors "${ACCEPT_CUDA_EULA}" "${CUDA_VERSIONS}"

FROM ${BASE} AS build
WORKDIR /source
COPY scripts/setup scripts/
RUN scripts/setup --no-build && apt-get install -qy --no-install-recommends dpkg-dev file
COPY . .
RUN --mount=type=cache,target=/root/.cache/ccache \
    cmake --preset default -DPASSMILL_BUILD_TESTS=OFF --log-level=WARNING && \
    ninja -C build -j "$(nproc)" && \
    cpack --config build/CPackConfig.cmake -B /packages

FROM ${BASE} AS packages
COPY --from=build /packages/*.deb /packages/
RUN cd /packages && sha256sum ./*.deb >SHA256SUMS

FROM ${BASE}
RUN groupadd --gid 10001 passmill && \
    useradd --uid 10001 --gid passmill --no-create-home --home-dir /var/cache/passmill passmill && \
    install -d -o passmill -g passmill /var/cache/passmill /run/passmill
# For --toolchain: Debian's own compilers, such as "clang-19 clang-22". Any other is mounted, and
# finds here the libraries that builds of Clang usually load.
ARG TOOLCHAIN_PACKAGES=
RUN apt-get update -q && \
    apt-get install -qy --no-install-recommends \
      libedit2 libffi8 libstdc++6 libtinfo6 libxml2 libzstd1 zlib1g ${TOOLCHAIN_PACKAGES} && \
    apt-get clean && rm -rf /var/lib/apt/lists/*
# Buildah's cache does not look into a mount. This file tells it when the packages have changed.
COPY --from=packages /packages/SHA256SUMS /usr/share/doc/passmill-server/
# The packages name the libraries that they need. The compose file makes its secrets with openssl.
# The CAs are for TLS to the shared cache.
RUN --mount=type=bind,from=packages,source=/packages,target=/packages \
    apt-get update -q && \
    apt-get install -qy --no-install-recommends /packages/*.deb ca-certificates openssl tini && \
    apt-get clean && rm -rf /var/lib/apt/lists/*
COPY --from=vendors /vendors /usr/share/passmill
COPY deploy/container/passmill-ready /usr/local/bin/

# The daemon refuses this address until it is given a certificate and credentials.
ENV PASSMILL_LISTEN=0.0.0.0:7455 \
    PASSMILL_METRICS_LISTEN=0.0.0.0:9455 \
    PASSMILL_CACHE_DIR=/var/cache/passmill
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 7455 9455
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["passmill-ready"]
# A worker that is killed leaves its ptxas to process 1, and tini reaps it.
ENTRYPOINT ["tini", "--", "passmilld"]
