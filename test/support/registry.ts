import { execFileSync } from "node:child_process";
import { createSign, randomUUID, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, vi } from "vitest";
import { available, outputOf, quietEnv, scratch } from "./environment.ts";
import { fixedPort } from "./processes.ts";
import { STARTING, start } from "./services.ts";

export const hasRegistry = () =>
  available("docker-registry", outputOf("docker-registry", "--version")) &&
  available("ORAS", outputOf("oras", "version"));

export const LOGIN = { user: "edge", password: "pass:word>" };

/** Issues the tokens that the registry checks. Without a login, they cover only `public/`. */
function tokenService(directory) {
  const request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=tokens";
  execFileSync("openssl", [...request.split(" "), "-addext", "subjectAltName=IP:127.0.0.1"], {
    cwd: directory,
    stdio: "ignore",
  });
  const x5c = [new X509Certificate(readFileSync(join(directory, "cert"))).raw.toString("base64")];
  const encode = (part) => Buffer.from(JSON.stringify(part)).toString("base64url");
  return createServer(({ url, headers: { authorization } }, response) => {
    const isUser = authorization === `Basic ${btoa(`${LOGIN.user}:${LOGIN.password}`)}`;
    if (authorization && !isUser) return response.writeHead(401).end();
    const query = new URL(url, "http://tokens").searchParams;
    const [type, name] = query.get("scope").split(":");
    const now = Math.floor(Date.now() / 1000);
    const signed = [
      { typ: "JWT", alg: "RS256", x5c },
      {
        ...{ iss: "tokens", aud: query.get("service"), jti: randomUUID() },
        ...{ nbf: now - 60, exp: now + 300 },
        access: isUser || name.startsWith("public/") ? [{ type, name, actions: ["pull"] }] : [],
      },
    ]
      .map(encode)
      .join(".");
    const key = readFileSync(join(directory, "key"));
    const signature = createSign("RSA-SHA256").update(signed).sign(key, "base64url");
    response.end(JSON.stringify({ token: `${signed}.${signature}` }));
  });
}

/** Real registries on one store: an `open` one, one with `tls`, and one each with a `token` and a `basic` login. */
export function useRegistry() {
  const stops = [];
  const registry = {
    oras: (args, cwd = registry.directory) =>
      execFileSync("oras", [...args, "--plain-http"], {
        cwd,
        env: { ...quietEnv(), DOCKER_CONFIG: registry.directory },
        encoding: "utf8",
      }),
    /** Pushes the files, or only what `args` name of them. Returns the manifest's digest. */
    push(name, files, args = Object.keys(files)) {
      const cwd = scratch();
      for (const [path, content] of Object.entries(files)) {
        mkdirSync(dirname(join(cwd, path)), { recursive: true });
        writeFileSync(join(cwd, path), content);
      }
      const printed = registry.oras(["push", `${registry.open}/${name}`, ...args], cwd);
      return /Digest: (\S+)/.exec(printed)[1];
    },
    /** Where the registry keeps a layer or a manifest. */
    pathOf: (hex) =>
      join(registry.directory, "docker/registry/v2/blobs/sha256", hex.slice(0, 2), hex, "data"),
  };
  beforeAll(async () => {
    const directory = scratch();
    registry.directory = directory;
    const tokens = tokenService(directory);
    await once(tokens.listen(0, "127.0.0.1"), "listening");
    stops.push(() => tokens.close());
    const salt = `$2b$04$${"a".repeat(21)}.`;
    const hash = outputOf("perl", "-e", "print crypt($ARGV[0], $ARGV[1])", LOGIN.password, salt);
    writeFileSync(join(directory, "htpasswd"), `${LOGIN.user}:${hash}\n`);
    const realm = `http://127.0.0.1:${tokens.address().port}/token`;
    const rootcertbundle = join(directory, "cert");
    for (const [name, auth] of Object.entries({
      open: undefined,
      tls: undefined,
      token: { token: { realm, service: "a registry", issuer: "tokens", rootcertbundle } },
      basic: { htpasswd: { realm: "test", path: join(directory, "htpasswd") } },
    })) {
      const [addr, path] = [`127.0.0.1:${await fixedPort()}`, join(directory, `${name}.json`)];
      const storage = { filesystem: { rootdirectory: directory } };
      const tls =
        name === "tls" ? { certificate: rootcertbundle, key: join(directory, "key") } : {};
      writeFileSync(path, JSON.stringify({ version: "0.1", storage, http: { addr, tls }, auth }));
      stops.push(start("docker-registry", ["serve", path]));
      await vi.waitFor(() => fetch(`http://${addr}/v2/`), STARTING);
      registry[name] = addr;
    }
  });
  afterAll(() => Promise.all(stops.map((stop) => stop())));
  return registry;
}
