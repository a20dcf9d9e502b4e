import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { componentNew } from "@bytecodealliance/jco-transpile/wasm-tools";
import { describe, expect, test } from "vitest";
import { STDOUT } from "../../core/base/frames.ts";
import { readSubmission } from "../../core/jobfile/schema/job-schema.ts";
import { component } from "../support/components.ts";
import { runtimes, scratch } from "../support/environment.ts";
import { wasmJob } from "../support/guests.ts";
import { useSandbox } from "../support/sandbox.ts";

const checkout = process.env.WASI_TESTSUITE;
if (!checkout) {
  process.stderr.write(
    "SKIPPED: wasi-testsuite. Set WASI_TESTSUITE to a checkout of its prod/testsuite-base branch.\n",
  );
}

const cases = (checkout ? ["assemblyscript", "c", "rust"] : []).flatMap((language) => {
  const directory = join(checkout, "tests", language, "testsuite", "wasm32-wasip1");
  return readdirSync(directory)
    .filter((file) => file.endsWith(".wasm"))
    .map((file) => ({ name: `${language}/${file}`, directory, path: join(directory, file) }));
});

/** The adapter has only the exit codes 0 and 1, and shares memory and descriptors badly with AssemblyScript. */
const LOST_IN_THE_ADAPTER =
  /^assemblyscript.(proc_exit-failure|fd_write-to-invalid-fd|\w+_get-multiple)/;

async function adapted(path) {
  const target = join(scratch(), "component.wasm");
  const adapters = [["wasi_snapshot_preview1", component("adapter")]];
  writeFileSync(target, await componentNew(readFileSync(path), adapters));
  return target;
}

/** Each component is transpiled once, on the first runtime. */
const cacheDirectory = scratch();

describe.for(runtimes())("wasi-testsuite on $name", (runtime) => {
  for (const kind of ["core modules", "components"])
    describe.skipIf(!checkout || !runtime.executable)(`as ${kind}`, () => {
      const sandbox = Object.assign(useSandbox(runtime), { cacheDirectory });

      test("the checkout has the whole suite", () => {
        expect(cases.length).toBeGreaterThanOrEqual(72);
      });

      // Straight on the engine: some cases count their variables, and a job gets Dunlin's as well.
      test.for(
        cases.filter(({ name }) => kind !== "components" || !LOST_IN_THE_ADAPTER.test(name)),
      )("$name", async ({ directory, path }) => {
        const hostPath = kind === "components" ? await adapted(path) : path;
        const specPath = path.replace(/\.wasm$/, ".json");
        const spec = existsSync(specPath) ? JSON.parse(readFileSync(specPath, "utf8")) : {};
        const root = scratch();
        if (spec.root) cpSync(join(directory, spec.root), root, { recursive: true });

        const output = { stdout: "", stderr: "" };
        const exit = await sandbox.engine
          .run({
            task: readSubmission(wasmJob([], spec.args)).spec.Tasks[0],
            env: spec.env ?? {},
            mounts: spec.root ? [{ guestPath: "/", hostPath: root, writable: true }] : [],
            stagedAt: () => ({ hostPath, writable: false }),
            write(stream, bytes) {
              output[stream === STDOUT ? "stdout" : "stderr"] += Buffer.from(bytes).toString();
            },
            signal: new AbortController().signal,
          })
          .catch((error) => error);

        expect(exit, output.stderr).toEqual({ code: spec.exit_code ?? 0 });
        if (spec.stdout) expect(output.stdout).toBe(spec.stdout);
      });
    });
});
