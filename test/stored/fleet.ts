import { createECDH, createHash, createPrivateKey } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openAuthority } from "../../orchestrator/access/authority.ts";
import { platform } from "../support/environment.ts";
import { inline, wasmJob, wat } from "../support/guests.ts";

/** What the stores were written with. Changing any of it makes them look changed. */

const PHRASE = "This is public, and guards nothing.";

/** The stores hold no keys, so their node's key and their root secret are made from a phrase. */
export async function addKeys(directory) {
  for (const side of ["orchestrator", "agent"])
    mkdirSync(join(directory, side), { recursive: true });
  await openAuthority(join(directory, "orchestrator"), platform.clock);
  const path = join(directory, "orchestrator/keys.json");
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path)), rootSecret: PHRASE }));

  const scalar = createHash("sha256").update(PHRASE).digest();
  const curve = createECDH("prime256v1");
  curve.setPrivateKey(scalar);
  const point = curve.getPublicKey();
  const [d, x, y] = [scalar, point.subarray(1, 33), point.subarray(33)].map((bytes) =>
    bytes.toString("base64url"),
  );
  const key = createPrivateKey({ format: "jwk", key: { kty: "EC", crv: "P-256", d, x, y } });
  writeFileSync(join(directory, "agent/node.key"), key.export({ type: "pkcs8", format: "pem" }));
}

export const NODE = {
  name: "pi",
  labels: { site: "oslo" },
  memoryBytes: 2 ** 30,
  diskBytes: 2 ** 34,
};

/** Prints a line, sleeps, and exits. It is not compiled from a source, so its bytes never change. */
function guest({ seconds = 0, exitCode = 0 } = {}) {
  const call = (name, type) =>
    `(import "wasi_snapshot_preview1" "${name}" (func $${name} ${type}))`;
  return wat(`
    ${call("fd_write", "(param i32 i32 i32 i32) (result i32)")}
    ${call("poll_oneoff", "(param i32 i32 i32 i32) (result i32)")}
    ${call("proc_exit", "(param i32)")}
    (memory (export "memory") 1)
    (data (i32.const 0) "\\08\\00\\00\\00\\06\\00\\00\\00hello\\n")
    (func (export "_start")
      (drop (call $fd_write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 32)))
      (i32.store (i32.const 80) (i32.const 1))
      (i64.store (i32.const 88) (i64.const ${seconds}000000000))
      (drop (call $poll_oneoff (i32.const 64) (i32.const 128) (i32.const 1) (i32.const 32)))
      (call $proc_exit (i32.const ${exitCode})))`);
}

const job = (Name, behaviour, fields) => wasmJob(guest(behaviour), [], { Name, ...fields });
const LARGE_INPUT = [{ Source: inline("x".repeat(3000)), Target: "/in" }];

export const ENDED = {
  result: job(
    "result",
    {},
    {
      TTLAfterFinished: "720h",
      task: { InputSources: LARGE_INPUT, ResultPaths: [{ Name: "out", Path: "/out" }] },
    },
  ),
  failure: job("failure", { exitCode: 3 }, { Type: "ops" }),
};

/** One of each type. */
export const LIVE = {
  daemon: job(
    "daemon",
    { seconds: 86_400 },
    {
      Type: "daemon",
      task: { Env: { TOKEN: "secret:token" }, InputSources: LARGE_INPUT },
    },
  ),
  ticking: job("ticking", {}, { Type: "daemon", Trigger: { Cron: "* * * * * *", CatchUp: 0 } }),
  service: job("service", {}, { Type: "service", Constraints: ["site=bergen"] }),
  waiting: job(
    "waiting",
    {},
    {
      Queue: "team",
      Constraints: ["site=bergen"],
      task: { Timeouts: { QueueTimeout: "720h" } },
    },
  ),
  nightly: job("nightly", {}, { Type: "ops", Trigger: { Cron: "0 0 29 2 *", CatchUp: 0 } }),
};

/** It ends while the orchestrator is down, so only the agent's store has its result. */
export const UNREPORTED = job("unreported", { seconds: 2 });

const NAMES = [...Object.keys({ ...ENDED, ...LIVE }), UNREPORTED.Name];

const ROUTES = [
  ...["nodes/pi", "audit", "tokens", "join-tokens", "secrets", "queues/team", "notifications"],
  ...["bundles", "upgrades/1", "jobs/result?job_version=1", "jobs/result/versions"],
  ...NAMES.map((name) => `jobs/${name}?include=executions,history`),
];

export async function repliesOf(api) {
  const replies = {};
  for (const route of ROUTES) replies[route] = await api.get(route);
  return storedIn(replies);
}

/** Without what is worked out anew for each reply, or depends on when and where the stores are opened. */
export function storedIn(replies) {
  return JSON.parse(JSON.stringify(replies), function (key, value) {
    const isLink = key === "URL" && !value.startsWith("data:");
    const isWhyItWaits = key === "Message" && this.StateType === "Queued";
    const isPassing = ["ConnectionState", "ExpiresAt", "Position"].includes(key);
    return isLink || isWhyItWaits || isPassing ? undefined : value;
  });
}
