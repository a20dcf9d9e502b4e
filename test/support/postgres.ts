import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { afterAll, beforeAll, vi } from "vitest";
import { available, outputOf } from "./environment.ts";
import { fixedPort } from "./processes.ts";

// Debian keeps the server's programs off the PATH.
const DEBIAN = "/usr/lib/postgresql";
const BIN = existsSync(DEBIAN) ? join(DEBIAN, readdirSync(DEBIAN).sort().at(-1), "bin") : "";

export const PSQL = join(BIN, "psql");

export const hasPostgres = () =>
  available("PostgreSQL", outputOf(join(BIN, "initdb"), "--version"));

const PGBOUNCER = ["/usr/sbin/pgbouncer"].find(existsSync) ?? "pgbouncer";

export const hasPgBouncer = () => available("PgBouncer", outputOf(PGBOUNCER, "--version"));

const idOf = (flag) => Number(outputOf("id", flag, "nobody"));
/** Neither PostgreSQL nor PgBouncer runs as root. */
const serverUser = () => (process.getuid() === 0 ? { uid: idOf("-u"), gid: idOf("-g") } : {});

function writeForServer(path, text) {
  const { uid, gid } = serverUser();
  writeFileSync(path, text, { mode: 0o600 });
  if (uid) chownSync(path, uid, gid);
}

/** A real server on loopback, for a file's tests. Its collation is not by bytes, as few real ones' are. */
export function usePostgres() {
  const user = serverUser();
  const poolers = [];
  let [directory, port, child, databases] = ["", 0, undefined, 0];
  const urlOf = (name) => `postgres://dunlin@127.0.0.1:${port}/${name}`;
  const postgres = {
    async query(url, text) {
      const client = new pg.Client(url).on("error", () => {});
      await client.connect();
      return client
        .query(text)
        .then(({ rows }) => rows)
        .finally(() => client.end());
    },
    async database() {
      const name = `fleet${++databases}`;
      await postgres.query(
        urlOf("postgres"),
        `CREATE DATABASE ${name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'`,
      );
      return urlOf(name);
    },
    /** Starts PgBouncer in transaction mode, and returns a function that leads a URL through it. */
    async startPooler(settings = {}) {
      const listenPort = await fixedPort();
      const [config, users] = ["ini", "users"].map((end) =>
        join(directory, `${listenPort}.${end}`),
      );
      const all = {
        listen_addr: "127.0.0.1",
        listen_port: listenPort,
        unix_socket_dir: "",
        auth_type: "trust",
        auth_file: users,
        pool_mode: "transaction",
        server_login_retry: 0,
        ...settings,
      };
      const lines = Object.entries(all).map(([name, value]) => `${name} = ${value}\n`);
      writeForServer(users, '"dunlin" ""\n');
      writeForServer(
        config,
        `[databases]\n* = host=127.0.0.1 port=${port}\n[pgbouncer]\n${lines.join("")}`,
      );
      poolers.push(spawn(PGBOUNCER, [config], { ...user, cwd: directory, stdio: "ignore" }));
      const pooled = (url) => url.replace(`:${port}/`, `:${listenPort}/`);
      const probe = `${pooled(urlOf("postgres"))}${settings.client_tls_sslmode ? "?sslmode=no-verify" : ""}`;
      await vi.waitFor(() => postgres.query(probe, "SELECT"), { timeout: 60_000 });
      return pooled;
    },
    /** Puts a file into its data directory, and returns the path. */
    write(name, text) {
      writeForServer(join(directory, name), text);
      return join(directory, name);
    },
    async start() {
      const flags = ["-D", directory, "-p", String(port), "-h", "127.0.0.1", "-k", directory];
      child = spawn(join(BIN, "postgres"), flags, { ...user, cwd: directory, stdio: "ignore" });
      await vi.waitFor(() => postgres.query(urlOf("postgres"), "SELECT"), { timeout: 60_000 });
    },
    /** With no checkpoint, as in a crash. */
    async crash() {
      if (child?.kill("SIGQUIT")) await once(child, "exit");
    },
  };
  beforeAll(async () => {
    [directory, port] = [mkdtempSync(join(tmpdir(), "dunlin-postgres-")), await fixedPort()];
    if (user.uid) chownSync(directory, user.uid, user.gid);
    const flags = [
      "-D",
      directory,
      "-A",
      "trust",
      "-U",
      "dunlin",
      "-E",
      "UTF8",
      "--locale",
      "C",
      "--no-sync",
    ];
    execFileSync(join(BIN, "initdb"), flags, { ...user, cwd: directory });
    await postgres.start();
  });
  afterAll(async () => {
    for (const pooler of poolers) pooler.kill("SIGKILL");
    await postgres.crash();
    rmSync(directory, { recursive: true, force: true });
  });
  return postgres;
}
