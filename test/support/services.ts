import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { AwsClient } from "aws4fetch";
import { afterAll, beforeAll, expect, vi } from "vitest";
import { available, outputOf, quietEnv, scratch } from "./environment.ts";
import { fixedPort } from "./processes.ts";

/** Real servers, on loopback, with their update checks and telemetry off. One of each for a file. */

export const hasMinio = () => available("MinIO", outputOf("minio", "--version"));
export const hasKubo = () => available("Kubo", outputOf("ipfs", "--version"));

export const CREDENTIALS = { accessKeyId: "testkey", secretAccessKey: "testsecret" };
export const AWS_VARIABLES = {
  AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId,
  AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey,
};

export const MINIO_VARIABLES = {
  MINIO_UPDATE: "off",
  MINIO_CALLHOME_ENABLE: "off",
  MINIO_BROWSER: "off",
  MINIO_ROOT_USER: CREDENTIALS.accessKeyId,
  MINIO_ROOT_PASSWORD: CREDENTIALS.secretAccessKey,
};

export const STARTING = { timeout: 60_000, interval: 50 };

export function start(command, args, env) {
  const child = spawn(command, args, { env: { ...quietEnv(), ...env }, stdio: "ignore" });
  const exited = once(child, "exit");
  return () => child.kill("SIGKILL") && exited;
}

export function useMinio() {
  const client = new AwsClient({ ...CREDENTIALS, service: "s3", region: "us-east-1" });
  let buckets = 0;
  let stop: () => unknown;
  const minio = {
    async call(method, path, body) {
      const response = await client.fetch(`${minio.url}/${path}`, { method, body });
      if (!response.ok) expect.fail(await response.text());
      return response;
    },
    put: (bucket, key, body) =>
      minio.call("PUT", `${bucket}/${key.split("/").map(encodeURIComponent).join("/")}`, body),
    text: async (path) => (await minio.call("GET", path)).text(),
    keys: async (bucket) =>
      [...(await minio.text(`${bucket}?list-type=2`)).matchAll(/<Key>(.*?)<\/Key>/g)].map(
        ([, key]) => key,
      ),
    presign: async (path) =>
      (await client.sign(`${minio.url}/${path}`, { aws: { signQuery: true } })).url,
    async bucket(objects = {}) {
      const name = `bucket-${++buckets}`;
      await minio.call("PUT", name);
      const entries = Object.entries(objects);
      while (entries.length > 0)
        await Promise.all(entries.splice(0, 16).map(([key, body]) => minio.put(name, key, body)));
      return name;
    },
    account: (endpoint = minio.url) => ({ endpoint, credentials: CREDENTIALS }),
  };
  beforeAll(async () => {
    const address = `127.0.0.1:${await fixedPort()}`;
    minio.url = `http://${address}`;
    stop = start(
      "minio",
      ["server", scratch(), "--address", address, "--certs-dir", scratch()],
      MINIO_VARIABLES,
    );
    await vi.waitFor(
      async () => expect((await fetch(`${minio.url}/minio/health/cluster`)).ok).toBe(true),
      STARTING,
    );
  });
  afterAll(() => stop?.());
  return minio;
}

export function useKubo() {
  const env = {};
  const kubo = {
    ipfs: (...args) =>
      execFileSync("ipfs", args, { env: { ...quietEnv(), ...env }, encoding: "utf8" }).trim(),
    add: (path, ...flags) => kubo.ipfs("add", "--recursive", "--quieter", ...flags, path),
    async start() {
      kubo.stop = start("ipfs", ["daemon", "--offline"], env);
      await vi.waitFor(
        () => expect(existsSync(join(env.IPFS_PATH, "gateway"))).toBe(true),
        STARTING,
      );
      kubo.gateway = readFileSync(join(env.IPFS_PATH, "gateway"), "utf8").trim();
    },
  };
  beforeAll(async () => {
    Object.assign(env, { IPFS_PATH: scratch(), IPFS_TELEMETRY: "off" });
    const port = await fixedPort();
    kubo.api = `http://127.0.0.1:${port}`;
    kubo.ipfs("init", "--profile", "test,autoconf-off");
    for (const [name, value] of Object.entries({
      "Plugins.Plugins.telemetry.Config.Mode": "off",
      "Routing.Type": "none",
      "Addresses.API": `/ip4/127.0.0.1/tcp/${port}`,
      "Addresses.Gateway": "/ip4/127.0.0.1/tcp/0",
      "Addresses.Swarm": [],
      "Gateway.NoFetch": true,
    }))
      kubo.ipfs("config", "--json", name, JSON.stringify(value));
    await kubo.start();
  });
  afterAll(() => kubo.stop?.());
  return kubo;
}
