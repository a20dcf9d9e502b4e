import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import {
  chmodSync,
  copyFileSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { afterAll, beforeAll, onTestFinished, vi } from "vitest";
import { sha256 } from "../../core/platform/ids.ts";
import { available, outputOf, quietEnv, scratch } from "./environment.ts";
import { launch } from "./processes.ts";

export const hasDocker = () =>
  available(
    "Docker (root, iproute2, dockerd, docker-registry and a static busybox)",
    process.getuid?.() === 0 &&
      outputOf("dockerd", "--version") &&
      outputOf("docker-registry", "--version") &&
      outputOf("busybox", "--list") &&
      outputOf("unshare", "--net", "ip", "-V"),
  );

export const IMAGE = "box:1";
export const REGISTRY = "127.0.0.1:5000";
export const PRIVATE_REGISTRY = "127.0.0.1:5001";
export const LOGIN = { user: "edge", password: "pass?word>" };

const STARTING = { timeout: 90_000, interval: 100 };

export function dockerJob(script, { task = {}, params = {}, ...job } = {}) {
  const Params = { Image: IMAGE, Parameters: ["sh", "-c", script], ...params };
  return {
    Type: "batch",
    Tasks: [{ Name: "main", Engine: { Type: "docker", Params }, ...task }],
    ...job,
  };
}

/** A dockerd of the file's own, and if asked two registries, in a network namespace that leads nowhere. With `diskMiB`, its data has a disk of that size. */
export function useDocker(host = "docker", { hasRegistries = false, diskMiB } = {}) {
  const namespace = `dunlin-${host}-${process.pid}-${process.env.VITEST_POOL_ID}`;
  const daemons = [];
  let directory: string;
  const at = (name) => join(directory, name);
  const docker = {
    namespace,
    /** Put before a command, to run it on Docker's host. */
    onHost: ["nsenter", `--net=/run/netns/${namespace}`],
    cli: (...args) =>
      execFileSync("docker", args, {
        env: {
          ...quietEnv(),
          DOCKER_HOST: `unix://${docker.socket}`,
          DOCKER_CONFIG: docker.loggedIn,
        },
        encoding: "utf8",
        stdio: "pipe",
      }).trim(),
    /** From its files, since tests poll this and the CLI is slow to start. */
    containers: () => readdirSync(at("data/containers")).map((id) => id.slice(0, 12)),
    /** Busybox, with a line of a Dockerfile. */
    importAs: (name, change) => docker.cli("import", "--change", change, at("root.tar"), name),
    /**
     * A socket in front of Docker's, to inject faults. `faults` maps the end of a path to what answers
     * in Docker's place, which is handed the response and a way to get Docker's own.
     */
    front(faults) {
      const socket = join(scratch(), "s");
      const server = createServer(async (incoming, response) => {
        const { method, url: path, headers } = incoming;
        const ask = async () => {
          const outgoing = request({ socketPath: docker.socket, method, path, headers });
          response.on("close", () => outgoing.destroy());
          return (await once(incoming.pipe(outgoing), "response"))[0];
        };
        const relay = async () => {
          const reply = await ask();
          reply.pipe(response.writeHead(reply.statusCode));
        };
        const fault = Object.keys(faults).find((end) => path.split("?")[0].endsWith(end));
        try {
          await (fault ? faults[fault](response, ask) : relay());
        } catch {
          response.destroy();
        }
      }).listen(socket);
      onTestFinished(() => void server.close());
      return socket;
    },
    /** An image of busybox and whatever is in that directory. */
    importWith(directory, name) {
      const more = ["-C", directory, ...readdirSync(directory)];
      execFileSync("tar", ["-cf", at("more.tar"), "-C", at("root"), ".", ...more]);
      docker.cli("import", at("more.tar"), name);
    },
    /** An image that only the registry has. */
    publish(name, architecture) {
      load(name, architecture);
      docker.cli("push", name);
      docker.cli("rmi", name);
      return name;
    },
    /** Points the registry's tag to another of its images, and leaves Docker's own tags alone. Gives the digest. */
    moveTag(repository, tag, toTag) {
      const type = "application/vnd.docker.distribution.manifest.v2+json";
      const url = (name) => `http://${REGISTRY}/v2/${repository}/manifests/${name}`;
      const curl = (args, input) =>
        execFileSync(docker.onHost[0], [docker.onHost[1], "curl", "-sf", ...args], {
          input,
          env: quietEnv(),
        });
      const manifest = curl(["-H", `Accept: ${type}`, url(toTag)]);
      curl(["-X", "PUT", "-H", `Content-Type: ${type}`, "--data-binary", "@-", url(tag)], manifest);
      return `sha256:${sha256(manifest)}`;
    },
    /** Listens on every address of Docker's host, and prints each connection or datagram. */
    async listen(port) {
      const script = `
        require("net").createServer((socket) => { console.log("reached"); socket.on("error", () => {}).end("HTTP/1.0 200 OK\\r\\n\\r\\nhost"); })
          .listen(${port}, () => require("dgram").createSocket("udp4", () => console.log("reached")).bind(53, () => console.log("listening")));`;
      const listener = launch([...docker.onHost, process.execPath, "-e", script]);
      await listener.prints(/listening/);
      return listener;
    },
  };

  function start(...command) {
    const env = { ...quietEnv(), OTEL_SDK_DISABLED: "true" };
    const child = spawn(docker.onHost[0], [docker.onHost[1], ...command], { env, stdio: "ignore" });
    daemons.push({ child, exited: once(child, "exit") });
  }

  function startRegistry(address, more) {
    const path = at(`${address.split(":")[1]}.json`);
    writeFileSync(
      path,
      JSON.stringify({
        version: "0.1",
        storage: { filesystem: { rootdirectory: `${path}.d` } },
        http: { addr: address },
        ...more,
      }),
    );
    start("docker-registry", "serve", path);
  }

  function startRegistries() {
    const salt = `$2b$04$${"a".repeat(21)}.`;
    const hash = outputOf("perl", "-e", "print crypt($ARGV[0], $ARGV[1])", LOGIN.password, salt);
    writeFileSync(at("htpasswd"), `${LOGIN.user}:${hash}\n`);
    startRegistry(REGISTRY);
    startRegistry(PRIVATE_REGISTRY, {
      auth: { htpasswd: { realm: "test", path: at("htpasswd") } },
    });
  }

  /** Busybox, and a layer of its own so that a pull has something to fetch. */
  function load(name, architecture = process.arch.replace("x64", "amd64")) {
    const image = mkdtempSync(at("image-"));
    writeFileSync(at("root/name"), name);
    execFileSync("tar", ["-C", at("root"), "-cf", join(image, "layer.tar"), "."]);
    const rootfs = {
      type: "layers",
      diff_ids: [`sha256:${sha256(readFileSync(join(image, "layer.tar")))}`],
    };
    writeFileSync(
      join(image, "config.json"),
      JSON.stringify({ architecture, os: "linux", config: { Cmd: ["cat", "/name"] }, rootfs }),
    );
    writeFileSync(
      join(image, "manifest.json"),
      JSON.stringify([{ Config: "config.json", RepoTags: [name], Layers: ["layer.tar"] }]),
    );
    execFileSync("tar", ["-C", image, "-cf", `${image}.tar`, "."]);
    docker.cli("load", "--input", `${image}.tar`);
  }
  docker.load = load;

  beforeAll(async () => {
    // Short, since sockets go below it.
    directory = mkdtempSync("/tmp/dunlin-d");
    chmodSync(directory, 0o755);
    Object.assign(docker, { socket: at("docker.sock"), loggedIn: at("config") });
    execFileSync("ip", ["netns", "add", namespace]);
    execFileSync("ip", ["-n", namespace, "link", "set", "lo", "up"]);
    docker.dataRoot = at("data");
    mkdirSync(docker.dataRoot);
    if (diskMiB)
      execFileSync("mount", ["-t", "tmpfs", "-o", `size=${diskMiB}m`, "tmpfs", docker.dataRoot]);
    const isOld = /version (19|20)\./.test(outputOf("dockerd", "--version"));
    writeFileSync(
      at("daemon.json"),
      JSON.stringify(isOld ? { "deprecated-key-path": at("key.json") } : {}),
    );
    start(
      ...["dockerd", "--config-file", at("daemon.json"), "--host", `unix://${docker.socket}`],
      ...[
        "--data-root",
        at("data"),
        "--exec-root",
        at("run"),
        "--pidfile",
        at("pid"),
        "--cgroup-parent",
        "/dunlin-test",
      ],
      // Not the machine's own name server.
      ...["--dns", "127.0.0.1"],
    );
    if (hasRegistries) startRegistries();

    for (const name of ["bin", "tmp"]) mkdirSync(at(`root/${name}`), { recursive: true });
    copyFileSync(outputOf("which", "busybox"), at("root/bin/busybox"));
    for (const applet of outputOf("busybox", "--list").split("\n"))
      if (applet !== "busybox") symlinkSync("busybox", at(`root/bin/${applet}`));
    execFileSync("tar", ["-C", at("root"), "-cf", at("root.tar"), "."]);
    await vi.waitFor(() => statSync(docker.socket), STARTING);
    await vi.waitFor(() => docker.cli("import", at("root.tar"), IMAGE), STARTING);
    const login = ["login", "--username", LOGIN.user, "--password", LOGIN.password];
    if (hasRegistries) await vi.waitFor(() => docker.cli(...login, PRIVATE_REGISTRY), STARTING);
  });

  afterAll(async () => {
    const left = docker.cli("ps", "--all", "--quiet").split("\n").filter(Boolean);
    if (left.length > 0) docker.cli("rm", "--force", ...left);
    for (const { child, exited } of daemons) if (child.kill()) await exited;
    execFileSync("ip", ["netns", "delete", namespace]);
    outputOf("umount", at("run/netns/default"));
    if (diskMiB) execFileSync("umount", ["--lazy", docker.dataRoot]);
    rmSync(directory, { recursive: true });
  });
  return docker;
}
