import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { download, gate } from "../support/api.ts";
import { runtimesLike, scratch } from "../support/environment.ts";
import { SHELL, wasmJob } from "../support/guests.ts";
import { hasMosquitto, mosquittoFor } from "../support/mosquitto.ts";
import { ANY_PORTS, dunlin, serve } from "../support/processes.ts";
import { webServer } from "../support/servers.ts";

/** As it is, and at each of the three alignments of base64. */
const formsOf = (marker) => [
  marker,
  ...[0, 1, 2].map((at) => Buffer.from(marker.slice(at, at + 24)).toString("base64")),
];

const filesUnder = (directory) =>
  readdirSync(directory, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name), "latin1"));

/** A store may compress its files, so it is also read as a store. */
async function recordsIn(directory) {
  const store = await openLevelStore(directory);
  const entries = await store.list({ prefix: "" });
  await store.close();
  return JSON.stringify(entries);
}

test.runIf(hasMosquitto()).for(runtimesLike("node").filter(({ executable }) => executable))(
  "on $name, a secret reaches its task, and no reply, probe, broker message, file or log",
  async (runtime) => {
    const marker = randomUUID();
    const [hubDir, door] = [scratch(), gate()];
    const probe = await webServer(async (request, response) => {
      probe.bodies.push(await text(request));
      response.end();
    });
    probe.bodies = [];
    const source = await webServer((_, response) => response.end("data"));
    const mosquitto = await mosquittoFor(hubDir);
    const hub = await serve(
      [
        "orchestrator",
        "--data-dir",
        hubDir,
        ...ANY_PORTS,
        "--advertise",
        "127.0.0.1",
        "--broker",
        mosquitto.url,
      ],
      { runtime },
    );
    const overheard = await mosquitto.overhear();
    const agents = [];
    for (const name of ["a", "b"]) {
      const directory = scratch();
      const flags = [
        "--name",
        name,
        "--allow-path",
        `${door.directory}:rw`,
        "--allow-address",
        "127.0.0.0/8",
        "--probe-http",
        probe.url,
      ];
      agents.push({
        directory,
        program: dunlin(
          ["agent", "--data-dir", directory, "--join", await hub.joinToken(), ...flags],
          { runtime },
        ),
      });
    }
    await expect.poll(() => hub.api.nodeRegistry()).toEqual({ a: "CONNECTED", b: "CONNECTED" });

    const outputs = [
      await hub.cli(["secret", "set", "token"], { input: `${marker}\n` }),
      await hub.cli(["secret", "set", "token", marker]),
    ];
    expect(outputs.map(({ code }) => code)).toEqual([0, 65]);
    const fetched = {
      Source: {
        Type: "urlDownload",
        Params: { URL: source.url, Credentials: { Authorization: "secret:token" } },
      },
      Target: "/in",
    };
    const task = {
      Env: { TOKEN: "secret:token" },
      InputSources: [...door.task.InputSources, fetched],
    };
    const batch = await hub.api.run(
      wasmJob(SHELL, ["keep gate/seen TOKEN", "env TOKEN", "flood 40000", "env TOKEN"], {
        task: { ...task, ResultPaths: [{ Name: "out", Path: "/out" }] },
      }),
    );
    const daemonId = await hub.api.submit(
      wasmJob(SHELL, ["env TOKEN", "sleep 999999"], { Type: "daemon", task }),
    );
    await expect.poll(async () => (await hub.api.logs(daemonId)).match(/\*\*\*/g)).toHaveLength(2);
    expect(door.files()).toEqual({ seen: `${marker}\n` });
    expect(source.seen[0].headers.authorization).toBe(marker);
    expect(await hub.api.logs(batch.JobID)).toMatch(/^\*\*\*\nx{40000}\*\*\*\n$/);

    const paths = [batch.JobID, daemonId].flatMap((id) =>
      ["", "/executions", "/history", "/logs", "/nodes", "/versions"].map(
        (part) => `jobs/${id}${part}`,
      ),
    );
    const replies = await Promise.all(
      [...paths, "jobs", "nodes", "secrets", "audit", "/metrics"].map(async (path) =>
        (await hub.api.fetch(path)).text(),
      ),
    );
    const result = await download(
      (await hub.api.get(`jobs/${batch.JobID}/results`)).Items[0].Params.URL,
    );
    outputs.push(await hub.cli(["secret", "list"]), await hub.cli(["node", "revoke", "b"]));
    expect(outputs.at(-1).stderr).toContain("default/token");
    for (const program of [...agents.map((each) => each.program), hub])
      outputs.push(await program.kill());

    const places = {
      replies: JSON.stringify([replies, result, batch]),
      outputs: JSON.stringify(outputs),
      probes: probe.bodies.join(),
      broker: overheard.join(),
      files: [hubDir, ...agents.map(({ directory }) => directory)].flatMap(filesUnder).join(),
      hubStore: await recordsIn(join(hubDir, "orchestrator/store")),
      agentStore: await recordsIn(join(agents[0].directory, "agent/store")),
    };
    for (const place of ["replies", "probes", "broker", "hubStore", "agentStore"])
      expect(places[place], place).toContain("secret:token");
    expect(
      Object.keys(places).filter((place) =>
        formsOf(marker).some((form) => places[place].includes(form)),
      ),
    ).toEqual([]);
  },
);
