import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { failureOf, runOf, stdoutOf } from "../support/api.ts";
import { dockerJob, hasDocker, useDocker } from "../support/docker.ts";
import { scratch } from "../support/environment.ts";
import { inline } from "../support/guests.ts";
import { ANY_PORTS, serve } from "../support/processes.ts";
import { webServer } from "../support/servers.ts";
import {
  describeTree,
  LATIN_1_NAME,
  MAKE_TREE,
  TREE,
  treeFrom,
  withUmask,
} from "../support/trees.ts";

const OUT = { ResultPaths: [{ Name: "out", Path: "/out" }] };

describe.skipIf(!hasDocker())("a container's trees", () => {
  const docker = useDocker();
  const start = (dataDir) =>
    serve(["up", "--data-dir", dataDir, ...ANY_PORTS, "--allow-address", "127.0.0.1"], {
      prefix: withUmask("077"),
      env: { DOCKER_HOST: `unix://${docker.socket}` },
    });

  test("an image's own user reads and runs every kind of input, whatever the agent's umask", async () => {
    docker.importAs("box:user", "USER 1000");
    const { api } = await start(scratch());
    const site = await webServer((_request, response) => response.end("#!/bin/sh\necho fetched\n"));
    const cwd = treeFrom(`${MAKE_TREE}; chmod -R go= .; mkfifo pipe`);
    const archive = execFileSync("tar", ["-czf", "-", "."], { cwd });
    const InputSources = [
      { Target: "/tree", Source: inline(archive, "application/gzip") },
      { Target: "/script", Source: inline("#!/bin/sh\necho sent\n") },
      { Target: "/text", Source: inline("text\n") },
      { Target: "/web", Source: { Type: "urlDownload", Params: { URL: `${site.url}/get.sh` } } },
    ];
    const script =
      "/tree/bin/run.sh; /script; /web/get.sh; cat /text /tree/latest /tree/bin/data/twin.csv; [ ! -x /text ]";
    const reply = await api.run(
      dockerJob(script, { params: { Image: "box:user" }, task: { InputSources } }),
    );
    expect(stdoutOf(reply)).toBe("ran\nsent\nfetched\ntext\n11");
    expect(runOf(reply).FileWarnings).toBe(
      'In the inputs, pipes, sockets and devices were left out: "./pipe".',
    );
  });

  test("a result arrives as the task left it after one run, and the job names what differs", async () => {
    const dataDir = scratch();
    const { api, cli } = await start(dataDir);
    const script = `cd /out; ${MAKE_TREE}; printf 3 > ${LATIN_1_NAME}; ln -s /out/nothing inside; ln -s /etc etc`;
    const reply = await api.run(dockerJob(script, { task: OUT }));
    expect(reply.Executions.Items).toHaveLength(1);
    const warning =
      /not UTF-8 were changed: "out\/caf%E9".* outside their tree were left out: "out\/etc"/;
    expect(runOf(reply).ComputeState.Message).toMatch(warning);

    const saved = scratch();
    const got = await cli(["job", "get", reply.Job.ID, "--output-dir", saved], {
      prefix: withUmask("022"),
    });
    expect(got.stderr).toMatch(warning);
    expect(describeTree(join(saved, "out"))).toEqual({
      ...TREE,
      "caf%E9": "644 3",
      inside: "-> nothing",
    });
    await expect.poll(() => readdirSync(join(dataDir, "agent/work"))).toEqual([]);
  });

  test("a file whose name is not UTF-8 counts against the disk limit while the task runs", async () => {
    const { api } = await start(scratch());
    const script = `head -c 3000000 /dev/zero > /out/${LATIN_1_NAME}; sleep 600`;
    const reply = await api.run(
      dockerJob(script, {
        task: { ...OUT, Resources: { Disk: "1MiB" } },
        Disconnect: { ReplaceAfter: "never" },
      }),
    );
    expect(failureOf(reply).Message).toContain("The task wrote more than 1 MiB");
  });
});
