import { copyFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { useCluster } from "../support/cluster.ts";
import { available, outputOf, scratch } from "../support/environment.ts";
import { HELLO_PATH, SHELL_PATH } from "../support/guests.ts";
import { dunlin, launch } from "../support/processes.ts";

const cluster = useCluster({});
const hasCurl = available("curl", outputOf("curl", "--version"));

const CLEAN = `Type: batch
Labels:
  place: Tromsø
  version: "1.10"
Tasks:
  - Name: main
    Engine:
      Type: wasm
      Params:
        EntryModule: hello.wasm
        Parameters: ["7"]
    Resources:
      CPU: "1.5"
      Memory: 512Mi
      Disk: 512MB
    Timeouts:
      ExecutionTimeout: 90s
`;
const crlf = (text) => text.replaceAll("\n", "\r\n");
const utf16 = (text) => Buffer.from(`\ufeff${crlf(text)}`, "utf16le");
const tabbed = (text) => text.replace(/^( {2})+/gm, (indent) => "\t".repeat(indent.length / 2));

function folderWith(content) {
  const cwd = scratch();
  writeFileSync(join(cwd, "job.yaml"), content);
  copyFileSync(HELLO_PATH, join(cwd, "hello.wasm"));
  copyFileSync(SHELL_PATH, join(cwd, "shell.wasm"));
  return cwd;
}

const cli = (content, ...args) =>
  dunlin(["job", ...args], { cwd: folderWith(content), env: { DUNLIN_API: cluster.api.url } }).done;

async function curl(content, ...args) {
  const url = `${cluster.api.url}/api/v1/orchestrator/jobs`;
  const { stdout } = await launch(["curl", "-sS", ...args, url], { cwd: folderWith(content) }).done;
  return JSON.parse(stdout);
}

const AS_FORM = ["-F", "job=@job.yaml", "-F", "file=@hello.wasm"];
const AS_BODY = ["--data-binary", "@job.yaml"];

/** What is stored, apart from the job's ID and its times. */
async function stored({ JobID, Message }) {
  expect(Message).toBeUndefined();
  const { Type, Labels, Tasks } = (await cluster.api.get(`jobs/${JobID}`)).Job;
  return { Type, Labels, Tasks };
}

const readyMade = (text) => text.replace("hello.wasm", "builtin:copy");

describe.skipIf(!hasCurl)("through the command and through curl", () => {
  test.for(
    Object.entries({
      "a byte-order mark": (text) => `\ufeff${text}`,
      CRLF: crlf,
      "PowerShell's UTF-16": utf16,
      "JSON in UTF-16": (text) => utf16(JSON.stringify(parse(text), null, 4)),
      tabs: tabbed,
      "keys in lower case": (text) => text.replace(/\w+:\s/g, (key) => key.toLowerCase()),
      "numbers for strings": (text) => text.replaceAll('"', ""),
      "spaces before units": (text) => text.replaceAll("512", "512 "),
      "a decimal comma": (text) => text.replace('"1.5"', "1,5"),
      "bare seconds": (text) => text.replace("90s", "90"),
      "empty documents": (text) => `---\n# A job\n---\n${text}---\n`,
    }),
  )("a file with %s gives the same job", async ([, save]) => {
    const clean = await stored(await curl(CLEAN, ...AS_FORM));
    expect(clean.Labels).toEqual({ place: "Tromsø", version: "1.10" });
    const { stdout } = await cli(save(CLEAN), "run", "job.yaml", "-d");
    expect(await stored({ JobID: stdout.trim() })).toEqual(clean);
    expect(await stored(await curl(save(CLEAN), ...AS_FORM))).toEqual(clean);
    expect(await stored(await curl(save(readyMade(CLEAN)), ...AS_BODY))).toEqual(
      await stored(await curl(readyMade(CLEAN), ...AS_BODY)),
    );
  });

  test.for([
    ["a comma that may mark thousands", CLEAN.replace("512Mi", "1,500Mi"), 14, 7, "thousands"],
    ["a slip, in UTF-16", utf16(CLEAN.replace("Disk", "Disc")), 15, 7, "not a known field"],
    ["Windows-1252", Buffer.from(CLEAN, "latin1"), 3, 15, "not UTF-8"],
  ])("%s is refused with its line and the cause", async ([, content, Line, Column, cause]) => {
    expect(await curl(content, ...AS_BODY)).toMatchObject({
      Status: 400,
      Line,
      Column,
      Message: expect.stringContaining(cause),
    });
    expect(await cli(content, "run", "job.yaml")).toMatchObject({
      code: 65,
      stderr: expect.stringMatching(`${cause}.*line ${Line}, column ${Column}`),
    });
    expect(await cli(content, "validate", "job.yaml")).toMatchObject({
      code: 65,
      stdout: expect.stringMatching(`^job.yaml:${Line}:${Column}: .*${cause}`),
    });
  });

  test("of several documents the command runs each, and curl is told where the second starts", async () => {
    const two = `${CLEAN}---\n${CLEAN.replace('"7"', "8")}`;
    expect(await cli(two, "run", "job.yaml")).toMatchObject({
      code: 0,
      stdout: "Hello, 7!\nHello, 8!\n",
    });
    expect(await curl(two, ...AS_FORM)).toMatchObject({
      Line: 19,
      Message: expect.stringContaining("2 YAML documents"),
    });
  });
});

test("a mistake in a later document keeps all from running, and a failure those after it", async () => {
  const before = (await cluster.api.get("jobs")).Items.length;
  expect(await cli(`${CLEAN}---\nTyp: ops\n`, "run", "job.yaml")).toMatchObject({
    code: 65,
    stderr: expect.stringContaining("line 19"),
  });
  const failing = CLEAN.replace("hello.wasm", "shell.wasm").replace('"7"', "exit 3");
  expect(await cli(`${failing}---\n${CLEAN}`, "run", "job.yaml")).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("Left out the 1 job after it"),
  });
  expect((await cluster.api.get("jobs")).Items).toHaveLength(before + 1);
});

test("job validate lists every mistake, and needs an orchestrator only for --online", async () => {
  const offline = (content) =>
    dunlin(["job", "validate", "job.yaml"], { cwd: folderWith(content) }).done;
  const wrong = `${CLEAN.replace("90s", "soon")}---\n${CLEAN.replace("batch", "bach")}`;
  expect((await offline(wrong)).stdout.match(/^job\.yaml:[\d:]+/gm)).toEqual([
    "job.yaml:17:7:",
    "job.yaml:19:1:",
  ]);
  expect((await offline(CLEAN.replace("hello", "absent"))).stdout).toMatch(
    /^job\.yaml:10:9: Can't read \S+absent\.wasm/,
  );
  const needsSecret = `${CLEAN}    Env: { KEY: "secret:unset" }\n`;
  expect(await offline(needsSecret)).toMatchObject({ code: 0, stdout: "job.yaml: 1 valid job\n" });
  expect(await cli(needsSecret, "validate", "--online", "job.yaml")).toMatchObject({
    code: 65,
    stdout: expect.stringContaining("unset"),
  });
});

test("a slip in an engine's type is pointed out, and so is a job file that is given to `run`", async () => {
  const input = "Type: batch\nTasks: [{Name: a, Engine: {Type: wsam}}]\n";
  expect(await dunlin(["job", "validate", "-"], { input }).done).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('no engine "wsam". Did you mean wasm?'),
  });
  expect(await dunlin(["run", "job.yaml"]).done).toMatchObject({
    code: 65,
    stderr: expect.stringContaining("dunlin job run job.yaml"),
  });
});
