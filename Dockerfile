# Built by ./build-image, which puts the static binary and the CA roots in the context.
FROM scratch
LABEL org.opencontainers.image.title="Countersign" org.opencontainers.image.licenses="Apache-2.0"
COPY ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY countersign /countersign
USER 65532:65532
ENTRYPOINT ["/countersign"]
