import { existsSync } from "node:fs";
import { RunError } from "../../../core/base/failure.ts";
import { MiB } from "../../../core/base/units.ts";
import { commandToEvaluate, currentRuntime } from "../../../core/platform/runtime.ts";
import { type DockerApi, unlessGone } from "./api.ts";
import { bind } from "./binds.ts";
import type { ContainerSpec, Containers, Labels } from "./containers.ts";
import type { Daemon } from "./daemon.ts";

export const PROXY_URL = "http://127.0.0.1:3128";
export const PROXY_SOCKET_NAME = "proxy.sock";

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

/** By names as bytes, since a container's need not be UTF-8. Deno finds no such name. No link is followed. */
const HAND_OVER = `Promise.all([import("node:fs"), import("node:buffer")]).then(([fs, { Buffer }]) => {
  const paths = fs.readdirSync("/results").map((name) => Buffer.from("/results/" + name));
  for (const path of paths) {
    const found = fs.lstatSync(path, { throwIfNoEntry: false });
    if (!found) continue;
    fs.lchownSync(path, Number(process.env.TO_UID), Number(process.env.TO_GID));
    if (!found.isSymbolicLink()) fs.chmodSync(path, (found.mode & 0o777) | (found.isDirectory() ? 0o700 : 0o400));
    for (const name of found.isDirectory() ? fs.readdirSync(path, "buffer") : [])
      paths.push(Buffer.concat([path, Buffer.from("/"), name]));
  }
});`;

/**
 * Containers that do the agent's own chores. They run the agent's own runtime, mounted into an empty
 * image, so nothing has to be pulled.
 */
export class Helpers {
  readonly #api: DockerApi;
  readonly #containers: Containers;

  constructor(api: DockerApi, containers: Containers) {
    this.#api = api;
    this.#containers = containers;
  }

  /**
   * A network with nothing in it but a relay to the proxy's socket in that directory. A task that
   * joins it has no route, no DNS and no neighbour, and no firewall rule is needed.
   */
  async startRelay(directory: string, daemon: Daemon, Labels: Labels): Promise<string> {
    const spec = await this.#specFor(RELAY, daemon, Labels, [bind(directory, "/egress", false)]);
    const id = await this.#containers.create({ ...spec, User: agentUserIn(daemon).join(":") });
    await this.#containers.start(id);
    let said = "";
    for await (const { bytes } of this.#containers.logs(id, {
      follows: true,
      signal: AbortSignal.timeout(START_MS_MAX),
    })) {
      said += Buffer.from(bytes).toString();
      if (said.endsWith("ready\n")) return id;
    }
    throw helperFailure("relay to its proxy", said);
  }

  /** Makes what a container wrote the agent's own, so that it can read and remove it. */
  async handOver(directories: string[], daemon: Daemon, Labels: Labels): Promise<void> {
    const mounts = directories.map((directory, index) =>
      bind(directory, `/results/${index}`, true),
    );
    const spec = await this.#specFor(HAND_OVER, daemon, Labels, mounts);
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
      let said = "";
      for await (const { bytes } of this.#containers.logs(id, { follows: false, signal }))
        said += Buffer.from(bytes);
      throw helperFailure("helper that collects results", said);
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
    if (!(await unlessGone(this.#api.json<object>("GET", `/images/${IMAGE}/json`)))) {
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

function agentUserIn({ isRootless }: Daemon): [uid: number, gid: number] {
  return isRootless ? [0, 0] : [process.getuid?.() ?? 0, process.getgid?.() ?? 0];
}

function helperFailure(what: string, said: string): RunError {
  const hint = "It runs the agent's own runtime, so the agent must run on Docker's host, on Linux.";
  return new RunError("NodeError", `The container's ${what} failed: ${said.trim()}`, hint);
}
