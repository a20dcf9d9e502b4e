import { execFileSync } from "node:child_process";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { component, hasComponents } from "../support/components.ts";
import { fromRoot, runtimes, scratch } from "../support/environment.ts";
import { hostPath, inline, SHELL } from "../support/guests.ts";
import { hasInterpreter } from "../support/python.ts";
import { useSandbox } from "../support/sandbox.ts";

const ERRNO = {
  ACCES: 2,
  BUSY: 10,
  LOOP: 32,
  NOENT: 44,
  PERM: 63,
  ROFS: 69,
  XDEV: 75,
  NOTCAPABLE: 76,
};
const errno = (name) => `errno ${ERRNO[name]}\n`;

/** A read-only and a writable mount, side by side with a file that the guest must never reach. */
function site() {
  const root = scratch();
  const [ro, rw] = [join(root, "ro"), join(root, "rw")];
  mkdirSync(join(ro, "sub"), { recursive: true });
  mkdirSync(rw);
  writeFileSync(join(root, "secret"), "secret\n");
  writeFileSync(join(ro, "data"), "data\n");
  return { root, ro, rw, task: { InputSources: [hostPath(ro, "/ro"), hostPath(rw, "/rw", true)] } };
}

const GUESTS = [
  { kind: "a core module", module: SHELL, refusal: "NOTCAPABLE" },
  // WASI 0.2 has no NOTCAPABLE.
  { kind: "a component", module: hasComponents && component("shell"), refusal: "PERM" },
  {
    kind: "a Python script",
    module: hasInterpreter() && readFileSync(fromRoot("test/guests/shell.py")),
    refusal: "PERM",
    runner: "runPython",
  },
  {
    kind: "a JavaScript script",
    module: readFileSync(fromRoot("test/guests/shell.mjs")),
    refusal: "ACCES",
    runner: "runScript",
  },
];

/** The component is transpiled once, on the first runtime. */
const cacheDirectory = scratch();

describe.for(runtimes().flatMap((runtime) => GUESTS.map((guest) => ({ ...runtime, ...guest }))))(
  "on $name",
  ({ kind, module, refusal, runner = "run", ...runtime }) => {
    const isScript = runner !== "run";
    // Node has no calls that start from an open directory.
    const hasDirectoryHandles = runner !== "runScript";
    describe.skipIf(!runtime.executable || !module)(kind, () => {
      const sandbox = Object.assign(useSandbox(runtime), { cacheDirectory });
      const shell = async ({ task }, ...commands) =>
        (await sandbox[runner](module, commands, { task })).stdout;

      test("sees its mounts and nothing else", async () => {
        expect(
          await shell(site(), "ls .", "ls ro", "cat ro/data", "cat rw/../ro/sub/../data"),
        ).toBe("ro rw tmp\ndata sub\ndata\ndata\n");
      });

      test("can't leave by .. or by an absolute path", async () => {
        const place = site();
        expect(await shell(place, "cat ro/../secret")).toBe(errno("NOENT"));
        expect(
          await shell(
            place,
            "cat ../secret",
            "cat ro/sub/../../../secret",
            `cat ${place.root}/secret`,
          ),
          // A script looks for an absolute path among the mounts.
        ).toBe(errno(refusal).repeat(2) + errno(isScript ? "NOENT" : refusal));
        if (hasDirectoryHandles)
          expect(await shell(place, "cd rw", "cat ../secret", "write ../planted x")).toBe(
            errno(refusal).repeat(2),
          );
        expect(await shell(place, "write rw/../planted x")).toBe(errno("ROFS"));
        expect(readdirSync(place.root)).toEqual(["ro", "rw", "secret"]);
      });

      test("can't leave a mount at / either", async () => {
        const { rw } = site();
        symlinkSync("../secret", join(rw, "link"));
        const task = { InputSources: [hostPath(rw, "/", true)] };
        expect(await shell({ task }, "cat ../secret", "cat link")).toBe(errno(refusal).repeat(2));
      });

      test("can't follow the host's links out, but can follow those that stay inside", async () => {
        const place = site();
        symlinkSync(join(place.root, "secret"), join(place.rw, "absolute"));
        symlinkSync(place.root, join(place.rw, "directory"));
        symlinkSync("../secret", join(place.rw, "relative"));
        symlinkSync("sub/../data", join(place.ro, "inside"));
        expect(
          await shell(
            place,
            "cat rw/absolute",
            "cat rw/directory/secret",
            "write rw/absolute x",
            "touch rw/absolute",
            "ln rw/absolute rw/copy",
          ),
        ).toBe(errno(refusal).repeat(5));
        expect(await shell(place, "cat rw/relative", "write rw/relative x", "cat ro/inside")).toBe(
          `${errno("NOENT")}${errno("ROFS")}data\n`,
        );
        expect(readFileSync(join(place.root, "secret"), "utf8")).toBe("secret\n");
      });

      test("gains nothing from links of its own, even after moving them", async () => {
        const place = site();
        expect(await shell(place, `symlink ${place.root} rw/abs`)).toBe(errno(refusal));
        expect(
          await shell(
            place,
            "mkdir rw/a",
            "mkdir rw/a/b",
            "symlink ../.. rw/a/b/up",
            "mv rw/a/b/up rw/up",
            "cat rw/up/secret",
          ),
        ).toBe(errno(refusal));
        expect(await shell(place, "symlink ../ro/data rw/alias", "write rw/alias x")).toBe(
          errno("ROFS"),
        );
        expect(await shell(place, "symlink loop rw/loop", "cat rw/loop")).toBe(errno("LOOP"));
      });

      test("can't link or rename across mounts", async () => {
        const place = site();
        expect(await shell(place, "ln ro/data rw/data", "mv ro/data rw/data")).toBe(
          errno("XDEV") + errno("ROFS"),
        );
        expect(
          await shell(
            place,
            "write rw/a x",
            "mv rw/a ro/a",
            "ln rw/a ro/a",
            "mv rw/a a",
            "mv rw/a ../a",
          ),
        ).toBe(errno("ROFS").repeat(3) + errno(refusal));
        expect(await shell(place, "mv rw elsewhere", "rmdir rw", "rmdir rw/.")).toBe(
          errno("BUSY").repeat(3),
        );
        expect(readdirSync(place.rw)).toEqual(["a"]);
      });

      test("can't change a read-only mount in any way", async () => {
        const place = site();
        const before = statSync(join(place.ro, "data")).mtimeMs;
        const attempts = [
          "write ro/data x",
          "append ro/data x",
          "write ro/new x",
          "resize ro/data 0",
          "rm ro/data",
          "mkdir ro/new",
          "rmdir ro/sub",
          "mv ro/data ro/moved",
          "ln ro/data ro/copy",
          "symlink data ro/link",
          "touch ro/data",
          // JavaScript has no futimes.
          ...(runner === "runScript" ? [] : ["ftouch ro/data"]),
          // The adapter in the component refuses this one itself.
          ...(module === SHELL ? ["ftouch ro/sub"] : []),
        ];
        expect(await shell(place, ...attempts)).toBe(errno("ROFS").repeat(attempts.length));
        expect(readdirSync(place.ro)).toEqual(["data", "sub"]);
        expect(readFileSync(join(place.ro, "data"), "utf8")).toBe("data\n");
        expect(statSync(join(place.ro, "data")).mtimeMs).toBe(before);
      });

      test("opens a file that another makes at the same moment", async () => {
        const shared = site();
        const writer = (own, other) =>
          shell(shared, `write rw/${own} x`, `await rw/${other}`, "repeat 200 append rw/# x");
        await Promise.all([writer("a", "b"), writer("b", "a")]);
        const sizes = Array.from({ length: 200 }, (_, n) => statSync(join(shared.rw, `${n}`)).size);
        expect(new Set(sizes)).toEqual(new Set([4]));
      });

      test("sees one file of a directory when only that is mounted", async () => {
        const { ro } = site();
        const task = { InputSources: [hostPath(join(ro, "data"), "/in/file", true)] };
        expect(
          await shell(
            { task },
            "ls in",
            "append in/file more",
            "cat in/file",
            "cat in/sub",
            "rm in/file",
          ),
        ).toBe(`file\ndata\nmore\n${errno("NOENT")}${errno("BUSY")}`);
      });

      test("sees nested mounts over their parent, each with its own rights", async () => {
        const { ro, rw } = site();
        const InputSources = [
          hostPath(ro, "/"),
          hostPath(rw, "/sub/deep/out", true),
          { Source: inline("hi\n"), Target: "/note" },
        ];
        expect(
          await shell(
            { task: { InputSources } },
            "ls .",
            "cat note",
            "write sub/deep/out/a x",
            "write sub/a x",
            "write note x",
          ),
        ).toBe(`data note sub${isScript ? " tmp" : ""}\nhi\n${errno("ROFS").repeat(2)}`);
        expect(readdirSync(rw)).toEqual(["a"]);
      });

      test("can't open a pipe that lies in a mount", async () => {
        const place = site();
        execFileSync("mkfifo", [join(place.rw, "pipe")]);
        expect(await shell(place, "cat rw/pipe")).toBe(errno("ACCES"));
      });

      test.runIf(process.platform === "linux" && hasDirectoryHandles)(
        "keeps its directory when someone swaps it for a link",
        async () => {
          const place = site();
          mkdirSync(join(place.rw, "dir"));
          const running = shell(place, "cd rw/dir", "write ready x", "await go", "cat secret");
          await expect.poll(() => existsSync(join(place.rw, "dir/ready"))).toBe(true);
          renameSync(join(place.rw, "dir"), join(place.rw, "moved"));
          symlinkSync(place.root, join(place.rw, "dir"));
          writeFileSync(join(place.root, "go"), "");
          writeFileSync(join(place.rw, "moved/go"), "");
          expect(await running).toBe(errno("NOENT"));
        },
      );

      test("can't have its module read through a link that leads out", async () => {
        const place = site();
        writeFileSync(join(place.root, "outside.wasm"), SHELL);
        symlinkSync(join(place.root, "outside.wasm"), join(place.ro, "link.wasm"));
        const { failure } = await sandbox.run(module, [], {
          task: place.task,
          params: { EntryModule: "/ro/link.wasm" },
        });
        expect(failure).toMatchObject({
          code: "InvalidModule",
          message: "EntryModule /ro/link.wasm does not exist",
        });
      });

      test("gets none of the agent's variables", async () => {
        expect(process.env.PATH).toBeDefined();
        expect(await shell({}, "env PATH", "env HOME")).toBe("(unset)\n(unset)\n");
      });
    });
  },
);
