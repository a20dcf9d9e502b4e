import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { DockerEngine } from "../../agent/engines/docker/docker-engine.ts";
import { STDIN_BYTES_MAX, SUSPENDED } from "../../agent/engines/engine.ts";
import { PortPool } from "../../agent/engines/ports.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { commandToEvaluate } from "../../core/platform/runtime.ts";
import { dockerJob, hasDocker, IMAGE, useDocker } from "../support/docker.ts";
import { fromRoot, platform, quietEnv, runtimes, scratch } from "../support/environment.ts";
import { runOn } from "../support/sandbox.ts";

describe.skipIf(!hasDocker())("a container's standard input", () => {
  const docker = useDocker();
  const most = randomBytes(STDIN_BYTES_MAX);

  async function startEngine(directory = scratch()) {
    const settings = { directory, dockerSockets: [docker.socket], ports: new PortPool() };
    const engine = new DockerEngine({ ...platform, ...settings });
    onTestFinished(() => engine.close());
    await engine.isUsable();
    return engine;
  }

  test("comes whole and ends, and need not be read", async () => {
    const engine = await startEngine();
    const printed = async (script, stdin) =>
      String((await runOn(engine, dockerJob(script), { stdin })).stdout);
    expect(await printed("sha256sum", most)).toBe(`${sha256(most)}  -\n`);
    const file = { hostPath: join(scratch(), "stdin"), writable: false };
    const more = Buffer.concat(Array(8).fill(most));
    writeFileSync(file.hostPath, more);
    expect(await printed("sha256sum", file)).toBe(`${sha256(more)}  -\n`);
    expect(await printed("echo deaf", file)).toBe("deaf\n");
    expect(await printed("echo deaf", most)).toBe("deaf\n");
    expect(await printed("wc -c", new Uint8Array())).toBe("0\n");
    expect(await printed("wc -c", undefined)).toBe("0\n");
  });

  test("keeps the next agent from taking it over, since it may have been cut short", async () => {
    const directory = scratch();
    const leaving = new AbortController();
    const more = { stdin: most, signal: leaving.signal, write: () => leaving.abort(SUSPENDED) };
    const running = runOn(await startEngine(directory), dockerJob("echo up; sleep 600"), more);
    await expect(running).rejects.toBe(SUSPENDED);
    const next = await startEngine(directory);
    expect(await next.recover([{ executionId: "e-direct", run: 1 }])).toEqual([]);
    expect(docker.containers()).toEqual([]);
  });

  test.for(runtimes().filter(({ name, executable }) => executable && name !== "node"))(
    "comes whole from $name too",
    (runtime) => {
      const id = docker.cli("create", "--interactive", IMAGE, "wc", "-c");
      const built = (name) => JSON.stringify(fromRoot("dist/agent/engines/docker", name));
      const [command, ...args] = commandToEvaluate(
        runtime,
        `const [{ DockerApi }, { Containers }] = [await import(${built("api.js")}), await import(${built("containers.js")})];
        const containers = new Containers(new DockerApi(["${docker.socket}"]), "test");
        const signal = AbortSignal.timeout(30000);
        const feeding = await containers.feed("${id}", new Uint8Array(${most.length}), signal);
        await containers.start("${id}");
        await containers.wait("${id}", signal);
        feeding.close();`,
      );
      execFileSync(command, args, { env: quietEnv() });
      expect(docker.cli("logs", id)).toBe(String(most.length));
    },
  );
});
