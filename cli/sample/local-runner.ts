import { rmSync } from "node:fs";
import { mkdir, mkdtemp, readFile, realpath, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { FileCache } from "../../agent/cache/file-cache.ts";
import { removeTree, Workspace } from "../../agent/disk/workspace.ts";
import { AddressPolicy } from "../../agent/egress/address-policy.ts";
import { Gate } from "../../agent/egress/gate.ts";
import { PortPool } from "../../agent/engines/ports.ts";
import { WasmEngine } from "../../agent/engines/wasm/wasm-engine.ts";
import type { BlobClient } from "../../agent/link/blob-client.ts";
import { environmentOf } from "../../agent/runs/environment.ts";
import { checkGrant, withFilesMounted } from "../../agent/runs/followed-files.ts";
import { stageTasks } from "../../agent/runs/mounts.ts";
import { inlineSource } from "../../agent/sources/inline.ts";
import { localSource } from "../../agent/sources/local.ts";
import { PathPolicy } from "../../agent/sources/path-policy.ts";
import type { EstimateContext, Sources } from "../../agent/sources/source.ts";
import { LightRunner } from "../../agent/triggers/light-run.ts";
import { type DunlinError, invalid } from "../../core/base/errors.ts";
import { checkInterpreter } from "../../core/model/interpreter.ts";
import type { JobSpec } from "../../core/model/job-spec.ts";
import { COMPONENT_MEDIA_TYPE } from "../../core/model/task/component.ts";
import type { PythonParams } from "../../core/model/task/engines/python.ts";
import { sourcesOf, type Task } from "../../core/model/task/task.ts";
import { type FileSource, fileSourceOf } from "../../core/model/trigger.ts";
import type { Cleanup } from "../../core/platform/cleanup.ts";
import { systemClock as clock } from "../../core/platform/clock.ts";
import { exists, unlessMissing, writeFileDurably } from "../../core/platform/files.ts";
import { systemRandom as random, sha256 } from "../../core/platform/ids.ts";
import { createLogger } from "../../core/platform/logger.ts";
import { VERSION } from "../../core/platform/package.ts";
import { Outbound } from "../../core/remote/outbound.ts";
import { proxySettingsIn } from "../../core/remote/proxy-rules.ts";
import { storeInlineContent } from "../../orchestrator/api/submit/inline-content.ts";
import type { Upload } from "../client/inputs.ts";
import { bytesOf } from "../input/upload-files.ts";
import { readUserFile } from "../input/user-files.ts";
import { buildInterpreter } from "../python/build-interpreter.ts";
import { printStderr, printWarnings } from "../terminal/print.ts";
import { TaskOutput } from "../terminal/task-output.ts";

export interface LocalFlags {
  dataDir: string;
  allowPath: string[];
  allowAddress: string[];
  interpreter?: string;
}

export interface LocalRun {
  /** The job, with only the task to run. */
  spec: JobSpec;
  uploads: ReadonlyMap<string, Upload>;
  wallMs(): number;
  signal: AbortSignal;
  cleanup: Cleanup;
}

/** The node's name, and the IDs of the job and the execution. */
export const LOCAL_NAME = "test";
const CACHE_BYTES_MAX = 2 ** 30;

/** Prepares a job's task as the orchestrator and a node would, in a temporary directory. */
export async function openLocalRunner(
  { spec: given, uploads, wallMs, signal, cleanup }: LocalRun,
  flags: LocalFlags,
): Promise<LightRunner> {
  const blobs = new MemoryBlobs();
  const contents = new Map<string, Uint8Array>();
  for (const [name, upload] of uploads) contents.set(name, await bytesOf(upload));
  const spec = await storeInlineContent(given, contents, blobs);
  const [task] = spec.Tasks;
  if (task.Engine.Type === "python") {
    const bytes = await readInterpreter(flags);
    const Params = {
      Blob: await blobs.put(bytes),
      Size: bytes.length,
      MediaType: COMPONENT_MEDIA_TYPE,
    };
    (task.Engine.Params as PythonParams).Interpreter = { Source: { Type: "inline", Params } };
  }

  const directory = await realpath(await mkdtemp(join(tmpdir(), "dunlin-test-")));
  cleanup.add({ close: () => removeTree(directory) });
  // When its output is cut short, as by `| head`, the command exits at once.
  process.once("exit", () => rmSync(directory, { recursive: true, force: true }));
  const logger = createLogger("error");
  const cache = cleanup.add(
    await FileCache.open(join(directory, "cache"), CACHE_BYTES_MAX, { clock, random, logger }),
  );
  const engine = cleanup.add(new WasmEngine({ clock, logger, cache, ports: new PortPool() }));
  const workspace = new Workspace(join(directory, "work"));
  cleanup.add({ close: () => workspace.release() });
  const policy = await PathPolicy.create(flags.allowPath, flags.dataDir);
  const local = localSource(policy);
  const sources: Sources = { inline: inlineSource(cache), local, localDirectory: local };
  const context = {
    execution: { jobId: LOCAL_NAME, jobVersion: 1, executionId: LOCAL_NAME },
    partition: { index: 0, count: 1 },
    // An inline source only downloads.
    blobs: blobs as Pick<BlobClient, "download"> as BlobClient,
    signal,
  };
  await checkSources(task, sources, context);

  const staging = await stageTasks([task], sources, Number.POSITIVE_INFINITY, {
    ...context,
    workspace,
    traffic: { fetchedBytes: 0, localBytes: 0, stagingMs: 0 },
    onRetry() {},
  });
  const files = fileSourceOf(spec.Trigger);
  if (files?.Each === "file") {
    await checkFiles(files, policy);
    staging.mounts = await withFilesMounted(staging.mounts, files, policy);
  }
  const notify = (message: string): void => printWarnings([message]);
  const addresses = new AddressPolicy(flags.allowAddress);
  const outbound = new Outbound(proxySettingsIn(process.env));
  const capacity = { CPU: 0, Memory: 0, Disk: 0, GPU: 0 };
  const node = { name: LOCAL_NAME, info: { labels: {}, capacity } };
  const output = new TaskOutput();
  return new LightRunner({
    engine,
    clock,
    secrets: [],
    isPublished: true,
    parentRun: {
      ...staging,
      executionId: LOCAL_NAME,
      number: 1,
      task,
      env: environmentOf(
        { execution: context.execution, spec, taskName: task.Name, partition: 0 },
        node,
      ),
      workspace,
      gate: new Gate(task.Network, addresses, notify, undefined, outbound),
      wallMs,
      // Stdout is kept for what the job would publish.
      write: (_stream, bytes) => void output.write("stderr", bytes),
      notify,
      announce() {},
      withMountsLocked: (mount) => mount(),
      signal,
    },
  });
}

async function checkSources(task: Task, sources: Sources, context: EstimateContext): Promise<void> {
  for (const { Type, Params } of sourcesOf(task)) {
    const cost = await sources[Type]?.estimateCost(Params, context);
    if (!cost)
      throw invalid(
        `The task has an input of type ${Type}, which \`dunlin test\` does not fetch`,
        "For the test, download it, and give it as an inline or a local input.",
      );
    if ("refusal" in cost) throw refused(cost.refusal, "SourcePath");
  }
}

async function checkFiles(source: FileSource, policy: PathPolicy): Promise<void> {
  const checked = await checkGrant(source, policy);
  if ("refusal" in checked) throw refused(checked.refusal, "Path");
  if (!(await exists(checked.path)))
    throw invalid(`${checked.path} does not exist`, "Create it, and put the sample's files there.");
}

function refused(refusal: string, field: string): DunlinError {
  return invalid(
    `This machine, like a node, ${refusal.replace("its agent needs", "add")}`,
    `To read another path in a test, make ${field} a template variable and set it with -V.`,
  );
}

/** Builds the interpreter on first use, and keeps it for this version of Dunlin. */
async function readInterpreter({ interpreter, dataDir }: LocalFlags): Promise<Uint8Array> {
  if (interpreter !== undefined) {
    const bytes = await readUserFile(interpreter);
    checkInterpreter(bytes, interpreter);
    return bytes;
  }
  const path = join(dataDir, "interpreters", `python-${VERSION}.wasm`);
  const kept = await unlessMissing(readFile(path));
  if (kept) return kept;
  printStderr(`Setting up Python in ${path}, which is needed only once.`);
  const bytes = await buildInterpreter();
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  await writeFileDurably(path, bytes);
  return bytes;
}

/** Takes the place of the orchestrator's blobs, and of the node's client for them. */
class MemoryBlobs {
  readonly #blobs = new Map<string, Uint8Array>();

  async put(bytes: Uint8Array): Promise<string> {
    const digest = sha256(bytes);
    this.#blobs.set(digest, bytes);
    return digest;
  }

  async size(digest: string): Promise<number | undefined> {
    return this.#blobs.get(digest)?.length;
  }

  async *read(digest: string): AsyncGenerator<Uint8Array> {
    yield this.#blobs.get(digest) ?? new Uint8Array();
  }

  async download(_execution: unknown, blob: { sha256: string; path: string }): Promise<void> {
    await writeFile(blob.path, this.#blobs.get(blob.sha256) ?? "");
  }
}
