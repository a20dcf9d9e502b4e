import { execFileSync } from "node:child_process";
import {
  appendFileSync,
  chmodSync,
  chownSync,
  closeSync,
  cpSync,
  openSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { commandToEvaluate } from "../../core/platform/runtime.ts";
import { filesIn } from "../../test/support/api.ts";
import {
  available,
  fromRoot,
  NODE,
  outputOf,
  quietEnv,
  runtimes,
  scratch,
} from "../../test/support/environment.ts";
import { spoolOf } from "../../test/support/spool.ts";
import { deletePublishedFiles, findPublishedFiles, stateOf } from "./published-files.ts";
import * as writers from "./writers.ts";

const { signal } = new AbortController();

/** As a run of `copy` leaves it. */
function publish(spool) {
  const hostPath = scratch();
  cpSync(spool, hostPath, { recursive: true });
  return findPublishedFiles([spool], [{ name: "out", hostPath }]);
}

function holdOpen(path, flags = "a") {
  const fd = openSync(path, flags);
  onTestFinished(() => closeSync(fd));
  return fd;
}

const reasonsOf = (left) => left.map(({ reason }) => reason.text);

describe.runIf(process.platform === "linux")("deleting published files", () => {
  test("a file that is open for writing stays, and one that is only read goes", async () => {
    const spool = spoolOf({ "app.log": "1\n", "a/photo\n.jpg": "p", viewed: "v" });
    const logger = holdOpen(join(spool, "app.log"));
    holdOpen(join(spool, "viewed"), "r");
    const left = await deletePublishedFiles(await publish(spool), signal);
    writeSync(logger, "2\n");
    expect(filesIn(spool)).toEqual({ "app.log": "1\n2\n" });
    expect(reasonsOf(left)).toEqual(["a program is still writing"]);
  });

  test("a file stays if its writer, which reopens it each time, has only just paused", async () => {
    const spool = spoolOf();
    appendFileSync(join(spool, "app.log"), "1\n");
    // However slow this machine is, the file is still fresh when its deletion begins.
    utimesSync(join(spool, "app.log"), new Date(), new Date(Date.now() + 3_600_000));
    const deleting = deletePublishedFiles(await publish(spool), signal);
    setTimeout(() => appendFileSync(join(spool, "app.log"), "2\n"), 100);
    await deleting;
    expect(filesIn(spool)).toEqual({ "app.log": "1\n2\n" });
  });

  /** Lets a logger act right after the nth check for writers, which is otherwise a rare race. */
  function afterCheck(number, act) {
    const { findWriters } = writers;
    let checks = 0;
    const spy = vi.spyOn(writers, "findWriters").mockImplementation(async (paths) => {
      const found = await findWriters(paths);
      if (++checks === number) act();
      return found;
    });
    onTestFinished(() => spy.mockRestore());
  }

  test("a logger that opens its file just after the first check keeps it", async () => {
    const spool = spoolOf({ "app.log": "1\n" });
    let logger = 0;
    afterCheck(1, () => {
      logger = holdOpen(join(spool, "app.log"));
    });
    await deletePublishedFiles(await publish(spool), signal);
    writeSync(logger, "2\n");
    expect(filesIn(spool)).toEqual({ "app.log": "1\n2\n" });
  });

  test("a logger that opens its file just after the last check gets a new one", async () => {
    const spool = spoolOf({ "app.log": "1\n" });
    afterCheck(2, () => appendFileSync(join(spool, "app.log"), "2\n"));
    await deletePublishedFiles(await publish(spool), signal);
    expect(filesIn(spool)).toEqual({ "app.log": "2\n" });
  });

  test("a file that the result holds only the start of stays", async () => {
    const spool = spoolOf({ "video.mp4": "start" });
    const hostPath = spoolOf({ "video.mp4": "st" });
    await deletePublishedFiles(
      await findPublishedFiles([spool], [{ name: "out", hostPath }]),
      signal,
    );
    expect(filesIn(spool)).toEqual({ "video.mp4": "start" });
  });

  test("a file whose path is too long for the result stays", async () => {
    const name = `${`${"d".repeat(199)}/`.repeat(17)}${"f".repeat(98)}`;
    const spool = spoolOf({ [name]: "only copy", short: "x" });
    await deletePublishedFiles(await publish(spool), signal);
    expect(filesIn(spool)).toEqual({ [name]: "only copy" });
  });

  test("without Perl every file stays, and the reason says so", async () => {
    const spool = spoolOf({ photo: "p" });
    vi.stubEnv("PATH", scratch());
    onTestFinished(() => void vi.unstubAllEnvs());
    const left = await deletePublishedFiles(await publish(spool), signal);
    expect(reasonsOf(left)).toEqual([expect.stringContaining("needs a working `perl`")]);
    expect(filesIn(spool)).toEqual({ photo: "p" });
  });
});

const maySwitchUser = available(
  "root and setpriv",
  process.getuid?.() === 0 && outputOf("setpriv", "--version"),
);

describe.runIf(maySwitchUser)("the files of another user", () => {
  const AS_NOBODY = ["--reuid=65534", "--regid=65534", "--clear-groups", "--no-new-privs"];
  const AS_UNDER_THE_UNIT = [
    ...AS_NOBODY,
    "--bounding-set=-all,+lease",
    "--inh-caps=+lease",
    "--ambient-caps=+lease",
  ];

  /** Has a process with those rights delete a closed photo and an open log. */
  async function deleteWith(rights, runtime = NODE, mode = 0o777) {
    const spool = spoolOf({ photo: "p", "app.log": "1\n" });
    for (const name of ["photo", "app.log"]) chownSync(join(spool, name), 1234, 1234);
    holdOpen(join(spool, "app.log"));
    chmodSync(spool, mode);
    chmodSync(dirname(spool), 0o755);
    const [command, ...args] = commandToEvaluate(
      runtime,
      `import(${JSON.stringify(fromRoot("dist/agent/spool/published-files.js"))}).then(async (module) => {
        const left = await module.deletePublishedFiles(${JSON.stringify(await publish(spool))}, new AbortController().signal);
        console.log(JSON.stringify(left));
      })`,
    );
    const env = { ...quietEnv(), HOME: scratch() };
    chmodSync(env.HOME, 0o777);
    const printed = execFileSync("setpriv", [...rights, command, ...args], {
      env,
      cwd: fromRoot(),
    });
    return { files: Object.keys(filesIn(spool)).sort(), reasons: reasonsOf(JSON.parse(printed)) };
  }

  test.for(runtimes().filter(({ executable }) => executable))(
    "with the unit's CAP_LEASE, the closed one goes and the open one stays, on $name",
    async (runtime) => {
      expect(await deleteWith(AS_UNDER_THE_UNIT, runtime)).toEqual({
        files: ["app.log"],
        reasons: ["a program is still writing"],
      });
    },
  );

  test("root tells them apart without CAP_LEASE, as in a container", async () => {
    expect((await deleteWith(["--bounding-set=-lease"])).files).toEqual(["app.log"]);
  });

  test("without CAP_LEASE both stay, and the reason names the remedy", async () => {
    const { files, reasons } = await deleteWith(AS_NOBODY);
    expect(files).toEqual(["app.log", "photo"]);
    expect(reasons).toEqual(Array(2).fill(expect.stringContaining("`dunlin agent install`")));
  });

  test("in a sticky directory both stay, and the reason says so", async () => {
    const { reasons } = await deleteWith(AS_UNDER_THE_UNIT, NODE, 0o1777);
    expect(reasons).toEqual(Array(2).fill(expect.stringContaining("may not delete")));
  });
});

test("a file that was moved away, or replaced, counts as missing from the spool", async () => {
  const path = join(scratch(), "app.log");
  writeFileSync(path, "12");
  const given = [{ path, size: 2, mtimeMs: statSync(path).mtimeMs }];
  expect(await stateOf(given)).toBe("unchanged");
  writeFileSync(path, "123");
  expect(await stateOf(given)).toBe("grown");
  writeFileSync(path, "1");
  expect(await stateOf(given)).toBe("missing");
  rmSync(path);
  expect(await stateOf(given)).toBe("missing");
});
