import { chmodSync, chownSync, copyFileSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { download, gate, runOf } from "../support/api.ts";
import { dockerJob, hasDocker, IMAGE, useDocker } from "../support/docker.ts";
import { installInto, runtimesLike, scratch } from "../support/environment.ts";
import { ANY_PORTS, dunlin, launch, serve } from "../support/processes.ts";
import { webServer } from "../support/servers.ts";

const NOBODY = 65_534;

describe.skipIf(!hasDocker())("Docker, from the command line", () => {
  const docker = useDocker();

  test("the doctor finds it, and tells another user what they have no right to", async () => {
    const dataDir = scratch();
    const flags = ["--data-dir", dataDir, "--docker-host", docker.socket];
    expect((await dunlin(["doctor", ...flags]).done).stdout).toMatch(/ok +docker +Docker for/);

    chmodSync(docker.socket, 0o660);
    const options = {
      directory: dataDir,
      secretsDirectory: dataDir,
      allowedPaths: [],
      dockerSockets: [docker.socket],
      timeoutMs: 10_000,
    };
    const script = `
      const { examine } = await import("./dist/agent/doctor/examine.js");
      process.setgroups([]), process.setgid(${NOBODY}), process.setuid(${NOBODY});
      const results = await examine({ ...${JSON.stringify(options)}, clock: { wallMs: Date.now } });
      console.log(JSON.stringify(Object.fromEntries(results.map((each) => [each.check, each]))));`;
    const { stdout } = await launch([process.execPath, "--input-type=module", "-e", script]).done;
    expect(JSON.parse(stdout)).toMatchObject({
      certificate: { status: "problem", fix: expect.stringContaining("as the agent's user") },
      disk: { status: "problem", fix: expect.stringContaining("chown") },
      docker: { status: "problem", fix: expect.stringContaining("group docker") },
    });
  });

  for (const runtime of runtimesLike("deno")) {
    test.skipIf(!runtime.executable)(
      `on ${runtime.name}, an agent that is not root filters a container's traffic, takes it over after SIGKILL, and collects what root wrote`,
      async () => {
        // Where another user can reach them.
        const home = scratch();
        for (const path of [dirname(home), home]) chmodSync(path, 0o755);
        chownSync(home, NOBODY, NOBODY);
        chmodSync(docker.socket, 0o666);
        installInto(home);
        copyFileSync(runtime.executable, join(home, runtime.name));
        const door = gate();
        chmodSync(door.directory, 0o777);
        const site = await webServer((_request, response) => response.end("fetched\n"));
        const { host } = new URL(site.url);

        const start = () =>
          serve(
            [
              "up",
              "--data-dir",
              join(home, "data"),
              ...ANY_PORTS,
              "--allow-network",
              "http",
              "--allow-address",
              "127.0.0.1",
              "--allow-path",
              `${door.directory}:rw`,
            ],
            {
              runtime: { ...runtime, executable: join(home, runtime.name) },
              script: join(home, "dist/bin/dunlin.js"),
              uid: NOBODY,
              gid: NOBODY,
              cwd: home,
              env: { DOCKER_HOST: `unix://${docker.socket}`, HOME: home },
            },
          );
        const first = await start();
        const ran = await first.cli(
          [
            "run",
            IMAGE,
            "--domain",
            host,
            "--",
            "sh",
            "-c",
            `wget -qO- ${site.url}; wget -q http://other.invalid; true`,
          ],
          { runtime },
        );
        expect(ran).toMatchObject({
          code: 0,
          stdout: "fetched\n",
          stderr: expect.stringContaining('add "other.invalid" to Network.Domains'),
        });

        const script = `mkdir -m 0 /out/shut; echo secret > /out/shut/f; chmod 0 /out/shut/f; echo before; until [ -e /gate/go ]; do sleep 0.05; done; wget -qO- ${site.url}`;
        const task = {
          ...door.task,
          ResultPaths: [{ Name: "out", Path: "/out" }],
          Network: { Type: "HTTP", Domains: [host] },
        };
        const id = await first.api.submit(dockerJob(script, { task }));
        await expect.poll(() => first.api.logs(id)).toBe("before\n");
        await first.kill();

        const { api, cli } = await start();
        door.open();
        const run = runOf(await api.wait(id));
        expect(await download(run.PublishedResult.Params.URL)).toMatchObject({
          stdout: "before\nfetched\n",
          "out/shut/f": "secret\n",
        });
        expect((await cli(["job", "describe", id])).stdout).toMatch(
          new RegExp(`Egress\n.*\n.* ${host} +1 +0 +\\d+ B +\\d+ B`),
        );
        await expect
          .poll(() => [docker.containers(), readdirSync(join(home, "data/agent/work"))])
          .toEqual([[], []]);
      },
    );
  }
});
