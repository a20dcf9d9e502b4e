import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { afterAll, beforeAll, vi } from "vitest";
import { available, outputOf } from "./environment.ts";
import { fixedPort } from "./processes.ts";

// Debian keeps the server's programs off the PATH.
const DEBIAN = "/usr/lib/postgresql";
const BIN = existsSync(DEBIAN) ? join(DEBIAN, readdirSync(DEBIAN).sort().at(-1), "bin") : "";

export const hasPostgres = () =>
  available("PostgreSQL", outputOf(join(BIN, "initdb"), "--version"));

/** A real server on loopback, for a file's tests. Its collation is not by bytes, as few real ones' are. */
export function usePostgres() {
  const idOf = (flag) => Number(outputOf("id", flag, "nobody"));
  // It refuses to run as root.
  const user = process.getuid() === 0 ? { uid: idOf("-u"), gid: idOf("-g") } : {};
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
    async start() {
      const flags = ["-D", directory, "-p", String(port), "-h", "127.0.0.1", "-k", ""];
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
    await postgres.crash();
    rmSync(directory, { recursive: true, force: true });
  });
  return postgres;
}
