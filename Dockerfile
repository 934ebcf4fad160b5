# Untested: this file has not been built with a Docker engine.
# The image holds no Postgres, so set TARRY_DATABASE_URL, as compose.yaml does.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o /tarry ./cmd/tarry && mkdir /empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /tarry /usr/local/bin/tarry
COPY --from=build --chown=65532:65532 /empty /tmp
USER 65532:65532
WORKDIR /etc/tarry
ENTRYPOINT ["tarry"]
CMD ["worker"]
