# Any image with Node 20.19 or later, npm, sh and tar.
ARG BASE=node:24-bookworm-slim

FROM ${BASE} AS build
WORKDIR /source
COPY package.json package-lock.json .npmrc ./
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm pack --loglevel warn --pack-destination /tmp
# What the package holds, with the lockfile's versions of what it depends on.
WORKDIR /opt/dunlin
RUN tar -xzf /tmp/dunlin-*.tgz --strip-components 1 --no-same-owner \
  && cp /source/package-lock.json . \
  && npm ci --omit=dev --ignore-scripts --no-audit --no-fund

FROM ${BASE}
COPY --from=build /opt/dunlin /opt/dunlin
# A new volume takes its owner from this directory.
RUN ln -s /opt/dunlin/dist/bin/dunlin.js /usr/local/bin/dunlin \
  && mkdir -p /var/lib/dunlin \
  && chown 1000:1000 /var/lib/dunlin \
  && chmod 700 /var/lib/dunlin
ENV DUNLIN_DATA_DIR=/var/lib/dunlin HOME=/var/lib/dunlin
# By number, since another base may have no such user.
USER 1000:1000
VOLUME /var/lib/dunlin
WORKDIR /opt/dunlin
EXPOSE 1234 8443 8883
ENTRYPOINT ["dunlin"]
CMD ["--help"]
