// Moves a large object from MinIO through a task and back, beside curl. It needs Linux, minio and curl.
import { execFile } from "node:child_process";

import { readFileSync, rmSync, writeFileSync } from "node:fs";

import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { parseArgs, promisify } from "node:util";
import { Bench, show } from "./harness.mjs";
import { writeNoise } from "./noise.mjs";
import { S3_VARIABLES, s3Client, startMinio } from "./services.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    mebibytes: { type: "string", default: "1024" },
    rounds: { type: "string", default: "5" },
    encoding: { type: "string", default: "plain" },
  },
});
const MEBIBYTES = Number(flags.mebibytes);
const IS_PLAIN = flags.encoding === "plain";
const RESULT_KEY = IS_PLAIN ? "result/out/noise" : "result.tar.gz";
const run = promisify(execFile);
const bench = new Bench(flags.runtime);

/** So that no step pays for what the one before it left unwritten. */
const settle = () => run("sync");

async function curlMs(method, url, ...args) {
  const signed = await s3Client.sign(url, { method, aws: { signQuery: true } });
  await settle();
  const startMs = performance.now();
  await run("curl", ["--silent", "--show-error", "--fail", ...args, signed.url]);
  return performance.now() - startMs;
}

/** Copies the object to its results, and gives the time of each stage from the job's own records. */
async function runCopy(apiUrl, Key) {
  const task = {
    Name: "copy",
    Engine: { Type: "wasm", Params: { EntryModule: "builtin:copy", Parameters: ["/in", "/out"] } },
    InputSources: [{ Source: { Type: "s3", Params: { Bucket: "bench", Key } }, Target: "/in" }],
    ResultPaths: [{ Name: "out", Path: "/out" }],
    Publisher: { Type: "s3", Params: { Bucket: "bench", Key: "result", Encoding: flags.encoding } },
    Resources: { Disk: `${MEBIBYTES + 1}MiB` },
  };
  const jobs = `${apiUrl}/api/v1/orchestrator/jobs`;
  await settle();
  const startMs = performance.now();
  const body = JSON.stringify({ Type: "batch", Tasks: [task] });
  const reply = await (await fetch(`${jobs}?wait=4m`, { method: "POST", body })).json();
  const wholeMs = performance.now() - startMs;
  if (reply.Job?.State.StateType !== "Completed") throw new Error(JSON.stringify(reply));
  const { Items } = await (await fetch(`${jobs}/${reply.JobID}/history`)).json();
  const atMs = (state) =>
    Date.parse(Items.find(({ Event }) => Event.Details.NewState === state).Time);
  const { StagingMs, FetchedBytes } = reply.Executions.Items.at(-1).Inputs;
  return { wholeMs, inMs: StagingMs, outMs: atMs("Completed") - atMs("Publishing"), FetchedBytes };
}

async function checkResult(minio, digest) {
  const { url } = await s3Client.sign(`${minio}/bench/${RESULT_KEY}`, { aws: { signQuery: true } });
  const pipeline = `curl -sf "$0" ${IS_PLAIN ? "" : "| tar -xzO out/noise"} | sha256sum`;
  if (!(await run("sh", ["-c", pipeline, url])).stdout.includes(digest))
    throw new Error("The result differs");
}

const mebibytesOf = (pid, field) =>
  Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) /
  1024;
const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
const speed = (ms) => `${Math.round((MEBIBYTES * 1000) / ms)} MiB/s`;

try {
  const minio = await startMinio(bench);
  const [noise, copy] = ["noise", "copy"].map((name) => join(bench.directory, name));
  const digest = writeNoise(noise, MEBIBYTES);
  const { apiUrl, agentPid } = await bench.startFleet(
    ["--s3-endpoint", minio, "--cache-size", `${MEBIBYTES + 1}MiB`],
    S3_VARIABLES,
  );
  bench.showMachine();
  await setTimeout(2000);
  const idleMiB = mebibytesOf(agentPid, "VmRSS");
  // Sets the kernel's high-water mark back to the present size.
  writeFileSync(`/proc/${agentPid}/clear_refs`, "5");

  const rounds = [];
  let key = "";
  while (rounds.length < Number(flags.rounds)) {
    for (const spent of key ? [key, RESULT_KEY] : [])
      await s3Client.fetch(`${minio}/bench/${spent}`, { method: "DELETE" });
    key = `${rounds.length}/noise`;
    const curlOutMs = await curlMs("PUT", `${minio}/bench/${key}`, "--upload-file", noise);
    const curlInMs = await curlMs("GET", `${minio}/bench/${key}`, "--output", copy);
    rmSync(copy);
    rounds.push({ curlInMs, curlOutMs, ...(await runCopy(apiUrl, key)) });
  }
  const again = await runCopy(apiUrl, key);
  await checkResult(minio, digest);

  const of = (field) => median(rounds.map((round) => round[field]));
  const versus = (ours, curls) =>
    `${speed(ours)}, curl ${speed(curls)}: ${Math.round((100 * curls) / ours)}%`;
  show(`${MEBIBYTES} MiB in, median of ${rounds.length}`, versus(of("inMs"), of("curlInMs")));
  show(`${MEBIBYTES} MiB out, ${flags.encoding}`, versus(of("outMs"), of("curlOutMs")));
  show("The whole job, with its copy and its syncs", `${(of("wholeMs") / 1000).toFixed(1)} s`);
  const riseMiB = mebibytesOf(agentPid, "VmHWM") - idleMiB;
  show(
    "The agent's memory",
    `${Math.round(idleMiB)} MiB idle, and at most ${Math.round(riseMiB)} more`,
  );
  show("Fetched by a second run", `${again.FetchedBytes} bytes`);
} finally {
  await bench.close();
}
