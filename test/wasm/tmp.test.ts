import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { STOPPED } from "../../agent/engines/engine.ts";
import { componentPath, hasComponents } from "../support/components.ts";
import { runtimes, scratch } from "../support/environment.ts";
import { hostPath, SHELL } from "../support/guests.ts";
import { useSandbox } from "../support/sandbox.ts";

const SCRIPT = `import fs from "node:fs";
fs.writeFileSync("/tmp/a", "scratch");
console.log(fs.readdirSync("/tmp").join(), fs.readFileSync("/tmp/a", "utf8"));`;

describe.for(runtimes())("on $name", (runtime) => {
  describe.skipIf(!runtime.executable)("/tmp", () => {
    const sandbox = useSandbox(runtime);
    const directories = () =>
      readdirSync(sandbox.latestWorkspace(), { withFileTypes: true })
        .filter((entry) => entry.isDirectory())
        .map(({ name }) => name);

    test.for([
      ["a module", SHELL],
      ...(hasComponents ? [["a component", readFileSync(componentPath("shell"))]] : []),
    ])("is empty for each run of %s, and is removed after it", async ([, module]) => {
      const commands = [
        "ls tmp",
        "mkdir tmp/d",
        "write tmp/d/a hi",
        "mv tmp/d/a tmp/b",
        "cat tmp/b",
      ];
      for (let run = 0; run < 2; run++) {
        expect((await sandbox.run(module, commands)).stdout).toBe("\nhi\n");
        expect(directories()).toEqual([]);
      }
    });

    test("is not created for a run that does not use it", async () => {
      expect((await sandbox.run(SHELL, ["ls ."])).stdout).toBe("tmp\n");
      expect(existsSync(sandbox.latestWorkspace())).toBe(false);
      expect((await sandbox.runScript("console.log(1)")).stdout).toBe("1\n");
      expect(existsSync(sandbox.latestWorkspace())).toBe(false);
    });

    test("shares the task's disk limit with its results, and is not published", async () => {
      const task = { Resources: { Disk: "1MiB" }, ResultPaths: [{ Name: "out", Path: "/out" }] };
      const over = await sandbox.run(SHELL, ["fill out/a 600000", "fill tmp/a 600000"], { task });
      expect(over.failure.code).toBe("DiskLimit");
      const commands = ["fill tmp/a 600000", "rm tmp/a", "fill tmp/b 600000", "write out/kept 1"];
      expect((await sandbox.run(SHELL, commands, { task })).failure).toBeUndefined();
      const [archive] = readdirSync(sandbox.latestWorkspace()).filter((name) => /gz$/.test(name));
      const listing = execFileSync("tar", ["-tzf", join(sandbox.latestWorkspace(), archive)]);
      expect(String(listing)).toContain("out/kept");
      expect(String(listing)).not.toMatch(/tmp|\bb$/m);
    });

    test("is removed after a run that is killed", async () => {
      const stop = new AbortController();
      const running = sandbox.run(SHELL, ["write tmp/a hi", "sleep 600000"], {}, stop.signal);
      await vi.waitFor(() => expect(directories()).toHaveLength(1), 20_000);
      stop.abort(STOPPED);
      expect((await running).failure.code).toBe("Stopped");
      expect(directories()).toEqual([]);
    });

    test("gives way to a mount at /tmp, and holds a mount below it", async () => {
      const input = scratch();
      writeFileSync(join(input, "given"), "");
      const at = (Target) => ({ task: { InputSources: [hostPath(input, Target)] } });
      expect((await sandbox.run(SHELL, ["ls tmp"], at("/tmp"))).stdout).toBe("given\n");
      const commands = ["write tmp/a hi", "ls tmp", "ls tmp/in"];
      expect((await sandbox.run(SHELL, commands, at("/tmp/in"))).stdout).toBe("a in\ngiven\n");
    });

    test("leaves a module's mounted root as it is, and is there for any script", async () => {
      const root = scratch();
      mkdirSync(join(root, "tmp"));
      writeFileSync(join(root, "tmp", "own"), "");
      const task = { InputSources: [hostPath(root, "/", true)] };
      expect((await sandbox.run(SHELL, ["ls tmp"], { task })).stdout).toBe("own\n");
      for (const options of [{}, { task }])
        expect((await sandbox.runScript(SCRIPT, [], options)).stdout).toBe("a scratch\n");
      expect(readdirSync(join(root, "tmp"))).toEqual(["own"]);
    });
  });
});
