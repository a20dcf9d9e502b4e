// Real servers for the benchmarks, on loopback. They end with the bench.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import {
  appendFileSync,
  chownSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  writeFileSync,
} from "node:fs";
import { connect } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import { AwsClient } from "aws4fetch";
import pg from "pg";
import { downTopic, EVERY_UP_TOPIC } from "../../dist/core/protocol/topics.js";
import { COMMAND, freePort, until } from "./harness.mjs";

// Debian keeps these off an ordinary user's PATH.
const MOSQUITTO = existsSync("/usr/sbin/mosquitto") ? "/usr/sbin/mosquitto" : "mosquitto";
const POSTGRESQL = "/usr/lib/postgresql";

const KEYS = { accessKeyId: "benchkey", secretAccessKey: "benchsecret" };
export const s3Client = new AwsClient({ ...KEYS, service: "s3", region: "us-east-1" });
export const S3_VARIABLES = {
  AWS_ACCESS_KEY_ID: KEYS.accessKeyId,
  AWS_SECRET_ACCESS_KEY: KEYS.secretAccessKey,
};

/** It has the bucket `bench`. */
export async function startMinio(bench) {
  const address = `127.0.0.1:${await freePort()}`;
  const [data, certs] = ["minio", "certs"].map((name) => join(bench.directory, name));
  bench.spawn("minio", ["server", data, "--address", address, "--certs-dir", certs, "--quiet"], {
    env: {
      MINIO_UPDATE: "off",
      MINIO_CALLHOME_ENABLE: "off",
      MINIO_BROWSER: "off",
      MINIO_ROOT_USER: KEYS.accessKeyId,
      MINIO_ROOT_PASSWORD: KEYS.secretAccessKey,
    },
  });
  const url = `http://${address}`;
  await until("MinIO", async () => (await fetch(`${url}/minio/health/cluster`)).ok);
  await s3Client.fetch(`${url}/bench`, { method: "PUT" });
  return url;
}

/** An offline Kubo. Returns its API's address, and the variable that its command needs. */
export async function startKubo(bench) {
  const port = await freePort();
  const env = { IPFS_PATH: join(bench.directory, "ipfs"), IPFS_TELEMETRY: "off" };
  const ipfs = (...args) => execFileSync("ipfs", args, { env: { ...process.env, ...env } });
  ipfs("init", "--profile", "test,autoconf-off");
  ipfs("config", "Addresses.API", `/ip4/127.0.0.1/tcp/${port}`);
  bench.spawn("ipfs", ["daemon", "--offline"], { env, stdio: "ignore" });
  const url = `http://127.0.0.1:${port}`;
  await until("Kubo", async () => (await fetch(`${url}/api/v0/id`, { method: "POST" })).ok);
  return { url, env };
}

export async function startMosquitto(bench, settingsPath, port) {
  const child = bench.spawn(MOSQUITTO, ["-c", settingsPath], { stdio: "ignore" });
  await until("Mosquitto", async () => {
    const socket = connect(port, "127.0.0.1");
    return (await once(socket, "connect")) && socket.destroy();
  });
  return child;
}

/** The broker of the fleet whose keys are in that directory. It may be started again and again. */
export async function fleetBroker(bench, dataDir = "data", name = "broker") {
  const [directory, port] = [join(bench.directory, name), await freePort()];
  const flags = [
    "--port",
    port,
    "--bind",
    "127.0.0.1",
    "--data-dir",
    join(bench.directory, dataDir),
  ];
  execFileSync(process.execPath, [COMMAND, "broker-config", directory, ...flags], {
    stdio: "pipe",
  });
  const path = join(directory, "mosquitto.conf");
  // Started by root, it would otherwise become a user who can't read its key.
  appendFileSync(path, `user ${userInfo().username}\nlog_dest none\n`);
  return {
    url: `mqtts://127.0.0.1:${port}`,
    directory,
    port,
    start: () => startMosquitto(bench, path, port),
  };
}

/** Makes one broker pass its nodes' messages to and from the main one, as the client with that identity. */
export function bridge({ directory }, main, { keyId, key, cert }) {
  const acl = join(main.directory, "acl");
  const rules = `user ${keyId}\ntopic write ${EVERY_UP_TOPIC}\ntopic read ${downTopic("+")}`;
  writeFileSync(acl, `${rules}\n\n${readFileSync(acl)}`);
  writeFileSync(join(directory, "bridge.key"), key);
  writeFileSync(join(directory, "bridge.crt"), cert);
  const settings = [
    "connection main",
    `address 127.0.0.1:${main.port}`,
    `topic ${EVERY_UP_TOPIC} out`,
    `topic ${downTopic("+")} in`,
    "cleansession true",
    "notifications false",
    "restart_timeout 1",
    `bridge_cafile ${join(directory, "ca.crt")}`,
    `bridge_certfile ${join(directory, "bridge.crt")}`,
    `bridge_keyfile ${join(directory, "bridge.key")}`,
    // A broker's certificate has a fixed name and no address. The fleet's authority is still checked.
    "bridge_insecure true",
  ];
  appendFileSync(join(directory, "mosquitto.conf"), `${settings.join("\n")}\n`);
}

export async function startPostgres(bench) {
  const bin = existsSync(POSTGRESQL)
    ? join(POSTGRESQL, readdirSync(POSTGRESQL).sort().at(-1), "bin")
    : "";
  const [cwd, port] = [join(bench.directory, "postgres"), await freePort()];
  mkdirSync(cwd);
  // It refuses to run as root.
  const idOf = (flag) => Number(execFileSync("id", [flag, "nobody"]));
  const user = process.getuid() === 0 ? { uid: idOf("-u"), gid: idOf("-g") } : {};
  if (user.uid) chownSync(cwd, user.uid, user.gid);
  const options = { ...user, cwd, stdio: "ignore" };
  execFileSync(
    join(bin, "initdb"),
    ["-D", cwd, "-A", "trust", "-U", "dunlin", "-E", "UTF8"],
    options,
  );
  bench.spawn(join(bin, "postgres"), ["-D", cwd, "-p", port, "-h", "127.0.0.1", "-k", ""], options);
  const url = `postgres://dunlin@127.0.0.1:${port}/postgres`;
  await until("PostgreSQL", async () => {
    const client = new pg.Client(url);
    await client.connect();
    await client.end();
    return true;
  });
  return url;
}
