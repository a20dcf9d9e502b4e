import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { successorOf } from "../../core/model/derived-ids.ts";
import { deferred } from "../../core/platform/promises.ts";
import { Disk, Life, VirtualTime } from "../../test/simulation/world.ts";
import { platform, scratch } from "../../test/support/environment.ts";
import { Workspace } from "../disk/workspace.ts";
import { keys } from "../store/layout.ts";
import { RetainedInputs } from "./retained-inputs.ts";

const OLD = { jobId: "j-1", jobVersion: 1, executionId: "e-00000001-old" };
const NEW = { jobId: "j-1", jobVersion: 2, executionId: "e-00000002-new" };
const FALLBACK = { ...successorOf(NEW), jobVersion: 1 };

/** A node on which the old version holds its module, and the new one has just taken over. */
async function takenOver() {
  const [root, disk] = [join(scratch(), "retained"), new Disk()];
  const open = () =>
    RetainedInputs.open(root, disk.open(new Life(new VirtualTime())), platform.logger);
  const retained = await open();
  const moduleOf = async (inputs, execution, text) => {
    const workspace = new Workspace(scratch());
    const { signal } = new AbortController();
    const context = { execution, workspace, traffic: { localBytes: 0 }, signal };
    const [{ hostPath }] = await inputs.obtain(context, async (own) => {
      writeFileSync(own.pathOf("module"), text);
      return [{ hostPath: own.pathOf("module") }];
    });
    return hostPath;
  };
  const path = await moduleOf(retained, OLD, "kept");
  disk.plant(keys.execution(OLD.executionId), { phase: "running" });
  disk.plant(keys.execution(NEW.executionId), { phase: "running", fallback: { execution: OLD } });
  const fallbackIn = async (inputs) =>
    readFileSync(await moduleOf(inputs, FALLBACK, "fetched again"), "utf8");
  return { root, retained, open, path, fallbackIn };
}

test("the old version's module stays in place until it has ended, and is then the fallback", async () => {
  const { retained, path, fallbackIn } = await takenOver();
  const ended = deferred();
  const keeping = retained.keepAsFallback(OLD.executionId, NEW.executionId, ended.promise);
  // These calls run after any rename that is already queued.
  for (let turn = 0; turn < 3; turn++) await retained.dropFallback(OLD.executionId);
  expect(existsSync(path)).toBe(true);
  const releasing = retained.release(OLD.executionId);
  ended.resolve();
  await Promise.all([keeping, releasing]);
  expect(await fallbackIn(retained)).toBe("kept");
});

test("a power cut before the old version has ended does not lose the fallback", async () => {
  const { open, fallbackIn } = await takenOver();
  const rebooted = await open();
  await rebooted.release(OLD.executionId);
  expect(await fallbackIn(rebooted)).toBe("kept");
});

test("the fallback goes once the new version is healthy", async () => {
  const { root, retained } = await takenOver();
  await retained.keepAsFallback(OLD.executionId, NEW.executionId);
  await retained.dropFallback(NEW.executionId);
  expect(readdirSync(root)).toEqual([]);
});
