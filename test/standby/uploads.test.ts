import { copyFileSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { DunlinClient } from "../../cli/client/client.ts";
import { stdoutOf } from "../support/api.ts";
import { scratch } from "../support/environment.ts";
import { hasPostgres, usePostgres } from "../support/postgres.ts";
import { dunlin, fixedPorts, serve } from "../support/processes.ts";
import { tapOn } from "../support/servers.ts";
import { AWS_VARIABLES, hasMinio, useMinio } from "../support/services.ts";
import { atOffset, modelJob, randomFile, uploadedThrough } from "../support/uploads.ts";

const MiB = 2 ** 20;

describe.runIf(hasPostgres() && hasMinio())("with PostgreSQL and MinIO", () => {
  const [postgres, minio] = [usePostgres(), useMinio()];

  test("files go through a standby into the bucket, and an upload outlasts a failover", async () => {
    const bucket = await minio.bucket();
    const flags = [
      ...["orchestrator", "--advertise", "127.0.0.1", "--store", await postgres.database()],
      ...["--s3-endpoint", minio.url, "--blobs", `s3://${bucket}/dunlin`],
    ];
    const [first, second, env] = [scratch(), scratch(), AWS_VARIABLES];
    const leader = await serve([...flags, ...(await fixedPorts()), "--data-dir", first], { env });
    mkdirSync(join(second, "orchestrator"));
    copyFileSync(join(first, "orchestrator/keys.json"), join(second, "orchestrator/keys.json"));
    const ports = await fixedPorts();
    dunlin([...flags, ...ports, "--data-dir", second], { env });
    const tap = await tapOn(`http://127.0.0.1:${ports[1]}`);
    const { Token: token } = await leader.api.ok("POST", "tokens", { Name: "a", Role: "submit" });
    const client = new DunlinClient(tap.url, { token });
    await expect.poll(() => client.caller()).toMatchObject({ Role: "submit" });
    const agent = dunlin(["agent", "--join", await leader.joinToken(), "--data-dir", scratch()]);
    await agent.prints(/is connected/);
    const run = async ({ path }) =>
      stdoutOf(await client.run(modelJob(), [["model.bin", { path }]]));

    const [before, during] = [randomFile(70 * MiB), randomFile(10 * MiB)];
    expect(await run(before)).toBe("ok\n");
    expect(uploadedThrough(tap)).toBe(before.size);
    atOffset(tap, 3 * MiB, () => leader.kill("SIGTERM"));
    expect(await run(during)).toBe("ok\n");
    const sentBytes = uploadedThrough(tap);
    expect(await run(before)).toBe("ok\n");
    expect(uploadedThrough(tap)).toBe(sentBytes);
    const digests = (await minio.keys(bucket)).map((key) => key.split("/").at(-1));
    expect(digests).toEqual(expect.arrayContaining([before.digest, during.digest]));
    const partial = readdirSync(join(second, "orchestrator/uploads"));
    expect(partial.filter((name) => name.startsWith("file."))).toEqual([]);
  });
});
