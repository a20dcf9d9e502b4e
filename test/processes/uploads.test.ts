import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { sha256 } from "../../core/platform/ids.ts";
import { fromRoot, runtimes, scratch } from "../support/environment.ts";
import { SHELL_PATH } from "../support/guests.ts";
import { dunlin, fixedPorts, launch, serve, up } from "../support/processes.ts";
import { tapOn } from "../support/servers.ts";
import { atOffset, modelJob, randomFile, uploadedThrough } from "../support/uploads.ts";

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

test("`dunlin apply` puts a large file in place on a node", async () => {
  const [file, target] = [randomFile(70 * MiB), scratch()];
  const { cli } = await up(["--allow-path", `${target}:rw`]);
  const To = join(target, "model.bin");
  const Engine = { Type: "files", Params: { Files: [{ File: "model.bin", To }] } };
  const job = { Name: "model", Type: "daemon", Tasks: [{ Name: "main", Engine }] };
  writeFileSync(join(dirname(file.path), "job.json"), JSON.stringify(job));
  expect(await cli(["apply", dirname(file.path)])).toMatchObject({ code: 0 });
  await expect.poll(() => existsSync(To)).toBe(true);
  expect(sha256(readFileSync(To))).toBe(file.digest);
  expect(await cli(["diff", dirname(file.path)])).toMatchObject({ code: 0 });
});

test("the manual's curl commands upload a file and submit its job", async () => {
  const [{ api }, file] = [await up(), randomFile(2 * MiB)];
  const cwd = dirname(file.path);
  writeFileSync(join(cwd, "job.yaml"), JSON.stringify(modelJob({ Name: "model" })));
  const page = readFileSync(fromRoot("docs/reference/api.md"), "utf8");
  const script = /### Upload a large file.*?```sh\n(.*?)```/s
    .exec(page)[1]
    .replaceAll("http://127.0.0.1:1234", api.url)
    .replaceAll("model.onnx", "model.bin");
  expect((await launch(["sh", "-c", script], { cwd }).done).stdout).toContain('"IsStored":true');
  expect((await api.wait("model")).Job.State.StateType).toBe("Completed");
});
