// Moves small files and a large one through S3, IPFS, a URL and a spool, and reads a long log and a
// backup. Each step is followed by its peer. It needs Linux, curl, minio and ipfs.
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { Bench } from "./harness.mjs";
import { writeNoise } from "./noise.mjs";
import { S3_VARIABLES, s3Client, startKubo, startMinio } from "./services.mjs";
import { localInput, stopwatchFor } from "./stopwatch.mjs";
import { Inputs } from "./text-inputs.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    files: { type: "string", default: "2000" },
    only: { type: "string", default: "s3,ipfs,url,spool,log" },
  },
});
const MEBIBYTES = 128;
const ResultPaths = [{ Name: "out", Path: "/out" }];
const bench = new Bench(flags.runtime);
const inData = (name) => join(bench.directory, "in", name);
const SHAPES = { small: `${flags.files} files`, large: `${MEBIBYTES} MiB` };

try {
  bench.showMachine();
  const inputs = new Inputs(1);
  inputs.writeTree(inData("small"), Number(flags.files), 10);
  mkdirSync(inData("large"));
  writeNoise(inData("large/noise.log"), MEBIBYTES);
  const [minio, kubo] = [await startMinio(bench), await startKubo(bench)];
  const services = ["--s3-endpoint", minio, "--ipfs-api", kubo.url, "--allow-address", "127.0.0.1"];
  const fleet = await bench.startFleet(
    ["--allow-path", `${inData("")}:rw`, ...services],
    S3_VARIABLES,
  );
  const { measure, runJob, shell } = stopwatchFor(bench, fleet, flags.runtime, {
    ...S3_VARIABLES,
    ...kubo.env,
    AWS_ENDPOINT_URL: minio,
  });
  const measureShell = (name, script) => measure(name, () => shell(script));
  const publish = (shape, Publisher, more) =>
    runJob("builtin:copy", [], {
      InputSources: [localInput(inData(shape), more)],
      ResultPaths,
      Publisher,
    });
  const read = (Source) =>
    runJob("builtin:tail", ["-c", "0"], { InputSources: [{ Source, Target: "/in" }] });
  const signed = async (method, key) =>
    (await s3Client.sign(`${minio}/bench/${key}`, { method, aws: { signQuery: true } })).url;

  /** curl moves each file of the tree, four at a time. */
  async function measureCurl(shape, method) {
    const names = readdirSync(inData(shape), { recursive: true }).filter((name) =>
      name.endsWith(".log"),
    );
    const lines = [];
    for (const name of names) {
      const file =
        method === "PUT" ? `upload-file = "in/${shape}/${name}"` : `output = "curl/${name}"`;
      lines.push(`url = "${await signed(method, `curl/${shape}/${name}`)}"\n${file}\n`);
    }
    writeFileSync(join(bench.directory, "curl.conf"), lines.join(""));
    await measureShell("  curl", "curl -sSf -Z --parallel-max 4 --create-dirs -K curl.conf");
  }

  const steps = {
    async s3() {
      for (const [shape, name] of Object.entries(SHAPES)) {
        const Params = { Bucket: "bench", Key: `${shape}/` };
        const { JobID } = await measure(`${name} to S3`, () =>
          publish(shape, { Type: "s3", Params: { ...Params, Encoding: "plain" } }),
        );
        await measureCurl(shape, "PUT");
        await measure(`${name} from S3`, () => read({ Type: "s3", Params }));
        await measure("The same, from the cache", () => read({ Type: "s3", Params }));
        await measureShell(
          "The same with job get",
          `dunlin job get ${JobID} --output-dir s3-${shape}`,
        );
        await measureCurl(shape, "GET");
        await shell(`diff -r in/${shape} s3-${shape}/out`);
      }
    },
    async ipfs() {
      for (const [shape, name] of Object.entries(SHAPES)) {
        const { JobID, Executions } = await measure(`${name} to IPFS`, () =>
          publish(shape, { Type: "ipfs" }),
        );
        // Another chunk size makes other blocks, so Kubo has to store these too.
        await measureShell("  ipfs add", `ipfs add -rQ --chunker size-200000 in/${shape}`);
        const source = Executions.Items.at(-1).PublishedResult;
        await measure(`${name} from IPFS`, () => read(source));
        await measure("The same, from the cache", () => read(source));
        const get = `dunlin job get ${JobID} --ipfs-api ${kubo.url} --output-dir ipfs-${shape}`;
        await measureShell("The same with job get", get);
        await measureShell("  ipfs get", `ipfs get -o kubo-${shape} ${source.Params.CID} 2>&1`);
        await shell(`diff -r in/${shape} ipfs-${shape}/out`);
      }
    },
    async url() {
      await shell(`curl -sSf -T in/large/noise.log '${await signed("PUT", "url")}'`);
      const URL = await signed("GET", "url");
      await measure(`${SHAPES.large} from a URL`, () =>
        read({ Type: "urlDownload", Params: { URL } }),
      );
      await measureShell("  curl", `curl -sSf -o url '${URL}'`);
    },
    async spool() {
      await shell("cp -a in/small in/spool; cp -a in/small spool; sleep 1");
      await measure(`A spool of ${SHAPES.small}`, () =>
        publish("spool", undefined, { ReadWrite: true, DeleteOncePublished: true }),
      );
      await measureShell(
        "  tar -czf, sync and rm -r",
        "tar -czf a.tgz spool; sync a.tgz; rm -r spool",
      );
    },
    async log() {
      inputs.write(inData("log"), 60_000_000, inputs.logLine);
      const { JobID } = await measure("A job that prints 60 MB", () =>
        runJob("builtin:tail", ["-c", "64000000"], { InputSources: [localInput(inData("log"))] }),
      );
      await measureShell("  cat, sha256sum and sync", "cat in/log > log; sha256sum log; sync log");
      await measureShell("dunlin job logs", `dunlin job logs ${JobID} > log`);
      await shell("cmp in/log log");
      await measureShell("A backup with that log", "dunlin backup backup.tar.gz");
      await measureShell("  tar -czf", "tar -czf a.tgz log");
    },
  };
  for (const name of flags.only.split(",")) await steps[name]();
} finally {
  await bench.close();
}
