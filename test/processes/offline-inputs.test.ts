import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { gate, stdoutOf } from "../support/api.ts";
import { scratch } from "../support/environment.ts";
import { inline, readingJob, SHELL, wasmJob } from "../support/guests.ts";
import { ANY_PORTS, dunlin, serve } from "../support/processes.ts";
import { tapOn, webServer } from "../support/servers.ts";
import { AWS_VARIABLES, hasKubo, hasMinio, useKubo, useMinio } from "../support/services.ts";

describe.skipIf(!hasMinio() || !hasKubo())("with MinIO and Kubo", () => {
  const [minio, kubo] = [useMinio(), useKubo()];

  test("a service and a daemon start again from what they fetched, with no server in reach", async () => {
    const [door, directory, hubDirectory, tree] = [gate(), scratch(), scratch(), scratch()];
    writeFileSync(join(tree, "f"), "ipfs ");
    const Bucket = await minio.bucket({ "in/f": "s3 " });
    let content = "web ";
    const web = await webServer((request, response) =>
      response.end(request.url === "/shell.wasm" ? SHELL : content),
    );
    const taps = await Promise.all([web.url, minio.url, kubo.api].map(tapOn));
    const [site, s3, ipfs] = taps.map(({ url }) => url);
    const hub = await serve([
      "orchestrator",
      "--data-dir",
      hubDirectory,
      "--advertise",
      "127.0.0.1",
      ...ANY_PORTS,
    ]);
    const { api } = hub;
    const token = (await hub.cli(["join-token"])).stdout.trim();
    const flags = [
      ...["--join", token, "--data-dir", directory, "--s3-endpoint", s3, "--ipfs-api", ipfs],
      ...["--allow-path", `${door.directory}:rw`, "--allow-address", "127.0.0.1"],
      ...["--cache-size", "1MiB"],
    ];
    const boot = () => dunlin(["agent", ...flags], { env: AWS_VARIABLES });
    const agent = boot();
    await agent.prints(/is connected/);

    const fromUrl = (path) => ({ Type: "urlDownload", Params: { URL: site + path } });
    const sent = "sent".repeat(1000);
    const InputSources = [
      { Target: "/web", Source: fromUrl("/f") },
      { Target: "/s3", Source: { Type: "s3", Params: { Bucket, Key: "in/" } } },
      { Target: "/ipfs", Source: { Type: "ipfs", Params: { CID: kubo.add(tree) } } },
      { Target: "/sent", Source: inline(sent) },
      ...door.task.InputSources,
    ];
    const submit = (Type, params) => {
      const reads = ["cat web/f", "cat s3/f", "cat ipfs/f", "cat sent"];
      const life = [`append gate/${Type} up`, `await gate/end-${Type}`, `rm gate/end-${Type}`];
      const task = { InputSources };
      return api.submit(wasmJob(SHELL, [...reads, ...life], { Type, task, params }));
    };
    const service = await submit("service");
    const daemon = await submit("daemon", { EntryModule: { Source: fromUrl("/shell.wasm") } });
    const starts = (service, daemon) =>
      expect
        .poll(door.files)
        .toEqual({ service: "up\n".repeat(service), daemon: "up\n".repeat(daemon) });
    await starts(1, 1);
    // This replaces one file in the cache, and pushes out all others that it can.
    content = "n".repeat(2 ** 20);
    const reader = readingJob("urlDownload", { URL: `${site}/f` }, ["ls in"]);
    expect(stdoutOf(await api.run(reader))).toBe("f\n");

    process.kill(hub.pid, "SIGSTOP");
    for (const tap of taps) {
      tap.fault = (_request, response) => response.destroy();
      tap.seen.length = 0;
    }
    await agent.kill();
    boot();
    await starts(2, 2);
    door.open("end-service");
    await starts(3, 2);
    const asked = taps.flatMap(({ seen }) => seen.map(({ url }) => url));
    expect(asked.filter((url) => !url.includes("/version"))).toEqual([]);

    process.kill(hub.pid, "SIGCONT");
    await expect.poll(async () => (await api.executions(service)).length).toBe(2);
    const successor = (await api.executions(service)).find(
      ({ PreviousExecution }) => PreviousExecution,
    );
    await expect
      .poll(() => api.logs(service, `?execution_id=${successor.ID}`))
      .toBe(`web s3 ipfs ${sent}`);
    for (const id of [service, daemon]) await api.ok("DELETE", `jobs/${id}`);
    await expect.poll(() => readdirSync(join(directory, "agent/inputs"))).toEqual([]);
  });
});
