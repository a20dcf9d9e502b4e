import { existsSync } from "node:fs";
import { mkdir, open, rm } from "node:fs/promises";
import { RunError } from "../../../core/base/failure.ts";
import { MiB } from "../../../core/base/units.ts";
import type { Cleanup } from "../../../core/platform/cleanup.ts";
import { commandToEvaluate, currentRuntime } from "../../../core/platform/runtime.ts";
import { serveProxy } from "../../egress/proxy.ts";
import type { EngineRun } from "../engine.ts";
import { type DockerApi, describeImage } from "./api.ts";
import { bind } from "./binds.ts";
import type { ContainerSpec, Containers, Labels } from "./containers.ts";
import type { Daemon } from "./daemon.ts";

export const PROXY_URL = "http://127.0.0.1:3128";
const PROXY_SOCKET_NAME = "proxy.sock";

const IMAGE = "localhost/dunlin-empty:1";
const EMPTY_TAR = new Uint8Array(1024);
const RUNTIME_PATH = "/dunlin-runtime";
const HOST_LIBRARIES = ["/usr", "/lib", "/lib64", "/etc/ld.so.cache"];
const HELPER_MEMORY_BYTES = 256 * MiB;
const HELPER_CPU = 0.5;
const START_MS_MAX = 60_000;

const RELAY = `import("node:net").then(({ connect, createServer }) => {
  const server = createServer({ allowHalfOpen: true }, (task) => {
    const agent = connect({ path: "/egress/${PROXY_SOCKET_NAME}", allowHalfOpen: true });
    task.on("error", () => agent.destroy());
    agent.on("error", () => task.destroy());
    task.pipe(agent).pipe(task);
  });
  server.listen(${new URL(PROXY_URL).port}, "127.0.0.1", () => console.log("ready"));
});`;

/**
 * Names are bytes, as they may not be UTF-8 (Deno skips those). No link is followed. Another task of
 * the job may still be removing files.
 */
const TAKE_OWNERSHIP = `Promise.all([import("node:fs"), import("node:buffer")]).then(([fs, { Buffer }]) => {
  const paths = fs.readdirSync("/results").map((name) => Buffer.from("/results/" + name));
  for (const path of paths) {
    try {
      const found = fs.lstatSync(path);
      fs.lchownSync(path, Number(process.env.TO_UID), Number(process.env.TO_GID));
      if (!found.isSymbolicLink()) fs.chmodSync(path, (found.mode & 0o777) | (found.isDirectory() ? 0o700 : 0o400));
      for (const name of found.isDirectory() ? fs.readdirSync(path, "buffer") : [])
        paths.push(Buffer.concat([path, Buffer.from("/"), name]));
    } catch (error) {
      if (error.code !== "ENOENT" && error.code !== "ENOTDIR") throw error;
    }
  }
});`;

/** Helper containers run the agent's own runtime in an empty image, so nothing has to be pulled. */
export class Helpers {
  readonly #api: DockerApi;
  readonly #containers: Containers;

  constructor(api: DockerApi, containers: Containers) {
    this.#api = api;
    this.#containers = containers;
  }

  /**
   * Starts a container whose network has only a relay to the proxy's socket in `directory`. A task
   * that joins it has no route, DNS or neighbour, so no firewall rule is needed.
   */
  async startRelay(directory: string, daemon: Daemon, Labels: Labels): Promise<string> {
    const spec = await this.#specFor(RELAY, daemon, Labels, [bind(directory, "/egress", false)]);
    const id = await this.#containers.create({ ...spec, User: agentUserIn(daemon).join(":") });
    await this.#containers.start(id);
    let output = "";
    const signal = AbortSignal.timeout(START_MS_MAX);
    for await (const { bytes } of this.#containers.logs(id, { follows: true, signal })) {
      output += Buffer.from(bytes).toString();
      if (output.endsWith("ready\n")) return id;
    }
    throw helperFailure("relay to its proxy", output);
  }

  /** Gives the agent ownership of what a container wrote, so it can read and remove it. */
  async takeOwnership(directories: string[], daemon: Daemon, Labels: Labels): Promise<void> {
    const mounts = directories.map((directory, index) =>
      bind(directory, `/results/${index}`, true),
    );
    const spec = await this.#specFor(TAKE_OWNERSHIP, daemon, Labels, mounts);
    const [uid, gid] = agentUserIn(daemon);
    const id = await this.#containers.create({
      ...spec,
      Env: [...spec.Env, `TO_UID=${uid}`, `TO_GID=${gid}`],
      HostConfig: { ...spec.HostConfig, CapAdd: ["CHOWN", "DAC_OVERRIDE", "FOWNER"] },
    });
    try {
      await this.#containers.start(id);
      const signal = AbortSignal.timeout(10 * START_MS_MAX);
      if ((await this.#containers.wait(id, signal)) === 0) return;
      let output = "";
      for await (const { bytes } of this.#containers.logs(id, { follows: false, signal }))
        output += Buffer.from(bytes);
      throw helperFailure("helper that collects results", output);
    } finally {
      await this.#containers.remove(id);
    }
  }

  async #specFor(
    script: string,
    daemon: Daemon,
    Labels: Labels,
    mounts: object[],
  ): Promise<ContainerSpec & { Env: string[] }> {
    if (!(await describeImage(this.#api, IMAGE))) {
      const query = { fromSrc: "-", repo: IMAGE };
      const signal = AbortSignal.timeout(START_MS_MAX);
      for await (const _ of this.#api.steps("/images/create", { query, body: EMPTY_TAR, signal }));
    }
    const libraries = HOST_LIBRARIES.filter((path) => existsSync(path)).map((path) =>
      bind(path, path, false),
    );
    return {
      Image: IMAGE,
      Cmd: commandToEvaluate({ ...currentRuntime, executable: RUNTIME_PATH }, script),
      Env: ["HOME=/tmp", "DENO_NO_UPDATE_CHECK=1", "DO_NOT_TRACK=1", "NO_COLOR=1"],
      Labels,
      HostConfig: {
        NetworkMode: "none",
        ReadonlyRootfs: true,
        CapDrop: ["ALL"],
        SecurityOpt: ["no-new-privileges"],
        Tmpfs: { "/tmp": "size=16m" },
        Mounts: [bind(currentRuntime.executable, RUNTIME_PATH, false), ...libraries, ...mounts],
        LogConfig: { Type: "json-file" },
        ...(daemon.limits.cpu && { NanoCpus: HELPER_CPU * 1e9 }),
        ...(daemon.limits.memory && { Memory: HELPER_MEMORY_BYTES }),
      },
    };
  }
}

/** Serves the run's proxy, and returns the directory of its socket. */
export async function openProxy({ workspace, gate }: EngineRun, cleanup: Cleanup): Promise<string> {
  const directory = workspace.pathOf("egress");
  await mkdir(directory, { recursive: true });
  // The path uses a descriptor, because a socket's path is limited to about 100 bytes.
  const path = `/proc/self/fd/${cleanup.add(await open(directory)).fd}/${PROXY_SOCKET_NAME}`;
  await rm(path, { force: true });
  cleanup.add(await serveProxy(path, gate));
  return directory;
}

function agentUserIn({ isRootless }: Daemon): [uid: number, gid: number] {
  return isRootless ? [0, 0] : [process.getuid?.() ?? 0, process.getgid?.() ?? 0];
}

function helperFailure(what: string, output: string): RunError {
  const hint =
    "The helper runs the agent's own runtime, so the agent must run on Docker's host, on Linux.";
  return new RunError("NodeError", `The container's ${what} failed: ${output.trim()}`, hint);
}
