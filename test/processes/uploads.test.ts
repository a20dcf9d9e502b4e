import { readdirSync } from "node:fs";
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { runtimes, scratch } from "../support/environment.ts";
import { SHELL_PATH } from "../support/guests.ts";
import { dunlin, fixedPorts, serve, up } from "../support/processes.ts";
import { tapOn } from "../support/servers.ts";
import { atOffset, randomFile, uploadedThrough } from "../support/uploads.ts";

const MiB = 2 ** 20;
const run = (path) => ["run", SHELL_PATH, "--upload", path, "--", "echo ok"];

test.each(runtimes())("an upload outlasts the death of either side, on $name", async (runtime) => {
  const flags = ["up", "--data-dir", scratch(), ...(await fixedPorts())];
  const first = await serve(flags, { runtime });
  const [tap, file] = [await tapOn(first.api.url), randomFile(80 * MiB)];
  const options = { runtime, env: { DUNLIN_API: tap.url } };
  const killed = dunlin(run(file.path), options);
  atOffset(tap, 20 * MiB, () => killed.kill());
  expect((await killed.done).code).toBe(null);

  atOffset(tap, 50 * MiB, () => first.kill());
  const command = dunlin(run(file.path), options);
  await command.prints(/The upload resumes when it can/);
  await serve(flags, { runtime });
  expect(await command.done).toMatchObject({ code: 0, stdout: "ok\n" });
  // Each cut costs the piece that was under way.
  expect(uploadedThrough(tap)).toBeLessThanOrEqual(file.size + 16 * MiB);
});

test("a large directory is packed on disk, leaves nothing there, and is sent once", async () => {
  const [{ api }, file, TMPDIR] = [await up(), randomFile(3 * MiB), scratch()];
  const tap = await tapOn(api.url);
  const args = ["run", SHELL_PATH, "--upload", `${dirname(file.path)}:/in`, "--", "ls in"];
  const totals = [];
  for (const _ of [1, 2]) {
    const { stdout } = await dunlin(args, { env: { DUNLIN_API: tap.url, TMPDIR } }).done;
    expect(stdout).toContain("model.bin");
    totals.push(uploadedThrough(tap));
  }
  expect(totals[0]).toBeGreaterThan(file.size);
  expect(totals[1]).toBe(totals[0]);
  expect(readdirSync(TMPDIR).filter((name) => name.startsWith("dunlin"))).toEqual([]);
});
