import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { available, fromRoot, outputOf, scratch } from "../support/environment.ts";
import { isRunning, runnersOf, up } from "../support/processes.ts";

const HIDE_LINUX = `
  mount -t tmpfs tmpfs /proc && mount -t tmpfs tmpfs /sys &&
  { test ! -e /usr/bin/setpriv || mount --bind /dev/null /usr/bin/setpriv; } && exec "$@"`;
const prefix = ["unshare", "--mount", "sh", "-c", HIDE_LINUX, "sh"];

const canHide = available(
  "a mount namespace (root, and the right to mount)",
  outputOf(...prefix, "true") === "",
);

// The kernel is still Linux. This shows only that Dunlin's own code does without these.
test.skipIf(!canHide)("up and the client need no /proc, /sys or setpriv", async () => {
  const directory = scratch();
  const executable = join(directory, "node");
  const preload = fromRoot("test/install/as-darwin.cjs");
  writeFileSync(executable, `#!/bin/sh\nexec "${process.execPath}" --require "${preload}" "$@"\n`, {
    mode: 0o755,
  });
  const asDarwin = { prefix, runtime: { name: "node", executable } };

  const fleet = await up(["--example"], { ...asDarwin, env: { NODE_AS_DARWIN: executable } });
  await fleet.prints(/Dunlin stays up/);
  const cli = async (...args) => {
    const { code, stdout, stderr } = await fleet.cli(args, asDarwin);
    expect(code, stderr).toBe(0);
    return stdout.trim();
  };

  writeFileSync(join(directory, "birds.txt"), "dunlin\n");
  const id = await cli(
    ...["run", "copy", "--detach", "--selector", "Operating-System=darwin"],
    ...["--upload", `${join(directory, "birds.txt")}:/in/birds.txt`, "--result", "/out"],
  );
  await expect
    .poll(
      async () =>
        JSON.parse(await cli("job", "describe", id, "--output", "json")).Job.State.StateType,
    )
    .toBe("Completed");
  await cli("job", "get", id, "--output-dir", join(directory, "results"));
  expect(readFileSync(join(directory, "results/out/birds.txt"), "utf8")).toBe("dunlin\n");

  const runners = runnersOf(fleet);
  expect(runners).not.toEqual([]);
  await fleet.kill("SIGKILL");
  await expect.poll(() => runners.filter(isRunning)).toEqual([]);
});
