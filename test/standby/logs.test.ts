import { copyFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { gate } from "../support/api.ts";
import { scratch } from "../support/environment.ts";
import { SHELL, wasmJob } from "../support/guests.ts";
import { outline, whenReceived, writeLines } from "../support/logs.ts";
import { hasPostgres, usePostgres } from "../support/postgres.ts";
import { dunlin, fixedPorts, serve } from "../support/processes.ts";
import { AWS_VARIABLES, hasMinio, useMinio } from "../support/services.ts";

describe.runIf(hasPostgres() && hasMinio())("with PostgreSQL and MinIO", () => {
  const [postgres, minio] = [usePostgres(), useMinio()];

  test("a service's log, and its follower, go on under an orchestrator with an empty disk", async () => {
    const flags = [
      ...["orchestrator", "--advertise", "127.0.0.1", ...(await fixedPorts())],
      ...["--store", await postgres.database(), "--s3-endpoint", minio.url],
      ...["--blobs", `s3://${await minio.bucket()}/dunlin`],
    ];
    const start = (dataDir) => serve([...flags, "--data-dir", dataDir], { env: AWS_VARIABLES });
    const [first, second, door] = [scratch(), scratch(), gate()];
    const leader = await start(first);
    mkdirSync(join(second, "orchestrator"));
    copyFileSync(join(first, "orchestrator/keys.json"), join(second, "orchestrator/keys.json"));
    const agent = dunlin([
      ...["agent", "--join", await leader.joinToken(), "--data-dir", scratch(), "--name", "pi"],
      ...["--allow-path", `${door.directory}:rw`],
    ]);
    await agent.prints(/is connected/);
    writeLines(door.directory, "a", 1, 2500);
    writeLines(door.directory, "b", 2501, 4000);
    const script = ["cat gate/a", "await gate/go", "cat gate/b", "sleep 9999999"];
    const id = await leader.api.submit(
      wasmJob(SHELL, script, { Type: "service", task: door.task }),
    );
    const follower = dunlin(["job", "logs", "-f", id, "--api", leader.api.url]);
    const followed = () => outline(follower.stdout);
    await expect.poll(followed, { interval: 100 }).toEqual(["1-2500"]);

    await leader.kill("SIGTERM");
    const { api } = await start(second);
    door.open();
    await whenReceived({ directory: join(second, "orchestrator") }, "4000 x");
    await expect.poll(followed, { interval: 100 }).toEqual(["1-4000"]);
    await api.ok("DELETE", `jobs/${id}`);
    await expect.poll(() => api.executions(id)).toMatchObject([{ RunOutput: expect.anything() }]);
    expect(outline(await api.logs(id))).toEqual(["1-4000"]);
  });
});
