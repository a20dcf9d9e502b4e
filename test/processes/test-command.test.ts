import { readdirSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { fromRoot, scratch } from "../support/environment.ts";
import { handlerJob } from "../support/handlers.ts";
import { blocksOf } from "../support/manual.ts";
import { dunlin } from "../support/processes.ts";
import { hasInterpreter, INTERPRETER_PATH } from "../support/python.ts";
import { webServer } from "../support/servers.ts";

const env = { DUNLIN_INTERPRETER: INTERPRETER_PATH };
const lines = (...each) => each.map((line) => `${line}\n`).join("");
const sample = (...messages) => lines(...messages.map((message) => JSON.stringify(message)));

function tried(job, input, flags = [], options = {}) {
  const cwd = scratch();
  writeFileSync(join(cwd, "job.json"), JSON.stringify(job));
  const messages = input === undefined ? [] : ["--messages", "-"];
  return dunlin(["test", "job.json", ...messages, ...flags], { cwd, input, env, ...options }).done;
}

async function expectRecipe(name, flags, ...emitted) {
  const cwd = fromRoot("wasm-examples/streams");
  const result = await dunlin(["test", `${name}.yaml`, "-m", ...flags], { cwd, env }).done;
  expect(result).toEqual({ code: 0, stdout: sample(...emitted), stderr: "" });
}

describe("the recipe", () => {
  test("for a rolling mean", () =>
    expectRecipe("rolling-mean", ["rolling-mean.jsonl"], 80, 81, 4, 83, 83, 82, 84));

  test.runIf(hasInterpreter())("for a debounce", () =>
    expectRecipe(
      "debounce",
      ["debounce.jsonl", "--extend", "3s"],
      { switch: "switches/door", position: "open", since: 90 },
      { switch: "switches/door", position: "closed", since: 9000 },
    ),
  );

  test("for downsampling", () => {
    const row = (minute, name, count, min, mean, max) => ({
      until: `2030-01-31T12:0${minute}:00.000Z`,
      sensor: `sensors/${name}`,
      ...{ count, min, mean, max },
    });
    return expectRecipe(
      "downsample",
      ["downsample.jsonl"],
      row(1, "boiler", 2, 80, 82.5, 85),
      row(1, "fridge", 1, 4, 4, 4),
      row(2, "boiler", 1, 90, 90, 90),
      row(4, "fridge", 2, 5, 5.25, 5.5),
    );
  });

  test("for shipping error lines", () => {
    const error = (line) => ({ node: "test", file: "/var/log/app/test.log", line });
    return expectRecipe(
      "error-lines",
      ["error-lines.log"],
      error('12:00:09 ERROR valve "inlet" did not open'),
      error("12:00:15 FATAL pump stopped"),
    );
  });

  test("that opens the guide to files", async () => {
    const [script, job, session] = blocksOf("docs/guides/following-files.md").map(
      ({ text }) => text,
    );
    const cwd = scratch();
    writeFileSync(join(cwd, "errors.js"), script);
    writeFileSync(join(cwd, "errors.yaml"), job);
    const args = ["test", "errors.yaml", "--messages", "-"];
    const { stdout } = await dunlin(args, { cwd, input: "INFO started\nERROR no disk\n" }).done;
    expect(stdout).toBe(lines(session.split("\n")[1]));
  });

  test("that opens the guide", async () => {
    const [script, job, session] = blocksOf("docs/guides/streams.md").map(({ text }) => text);
    const cwd = scratch();
    writeFileSync(join(cwd, "average.js"), script);
    writeFileSync(join(cwd, "average.yaml"), job);
    const args = ["test", "average.yaml", "--messages", "-"];
    const { stdout } = await dunlin(args, { cwd, input: "20\n23\n" }).done;
    expect(stdout).toBe(lines(session.split("\n")[1]));
  });
});

describe("dunlin test", () => {
  const Trigger = { MQTT: { Topic: "in/#" }, Every: "1s" };

  test("makes every tick, on the sample's clock, and leaves no files", async () => {
    const code = `console.log("start", Date.now());
      export const onMessage = (message, state, emit) => emit(message.text + " " + Date.now());
      export const onTick = (time, state, emit) => emit(Buffer.from([255, time / 1000, Date.now() / 1000]), { topic: "tick" });`;
    const task = { Publisher: { Type: "mqtt", Params: { Topic: "{nodeName}/{topic}" } } };
    const input = sample({ time: 500, text: "a" }, { time: 2000, topic: "in/b", text: "b" });
    const TMPDIR = scratch();
    const job = handlerJob(code, { Trigger, task });
    const result = await tried(job, input, ["-o", "json"], { env: { TMPDIR } });
    const at = (ms, topic, content) => ({ time: new Date(ms), topic: `test/${topic}`, ...content });
    expect(result).toEqual({
      code: 0,
      stderr: "start 500\n",
      stdout: sample(
        at(500, "in/test", { text: "a 500" }),
        at(1000, "tick", { base64: "/wEB" }),
        at(2000, "tick", { base64: "/wIC" }),
        at(2000, "in/b", { text: "b 2000" }),
        at(3000, "tick", { base64: "/wMD" }),
      ),
    });
    expect(readdirSync(TMPDIR).filter((name) => name.startsWith("dunlin"))).toEqual([]);
  });

  test("names the line of each call that throws or hangs, and goes on with the earlier state", async () => {
    const code = `export function onMessage({ text }, state, emit) {
      state.count = (state.count ?? 0) + 1;
      emit(state.count, text === "topic" ? { topic: "a/#" } : {});
      if (text === "throw") throw new Error("no");
      while (text === "hang");
    }`;
    const job = handlerJob(code, { task: { Timeouts: { ExecutionTimeout: 2 } } });
    const input = lines("a", "throw", "hang", "b", "topic");
    const result = await tried(job, input, ["--raw", "--show-state"]);
    expect(result).toMatchObject({ code: 1, stdout: lines(1, 2, 'State: {"count":3}') });
    expect(result.stderr.match(/^(stdin|\d).*/gm)).toEqual([
      expect.stringMatching(/^stdin:2: script:4:\d+: Error: no$/),
      "stdin:3: The handler did not return within 2s",
      expect.stringMatching(/^stdin:5: The topic that was given to emit /),
      "3 calls failed.",
    ]);
  });

  test.runIf(hasInterpreter())("sets Python's clock, and shows its large integers", async () => {
    const code = `import time
def on_tick(at, state, emit):
    state.setdefault("padding", "x" * 200)
    state["n"] = 2**70 + int(time.time()) % 10`;
    const job = handlerJob(code, { engine: "python", Trigger: { Every: "1s" } });
    expect(await tried(job, undefined, ["--extend", "3s", "--show-state"])).toEqual({
      code: 0,
      stdout: `State: {"padding":"${"x".repeat(200)}","n":${2n ** 70n + 3n}}\n`,
      stderr: "",
    });
  });

  test("runs a module for each message", async () => {
    const Engine = { Type: "wasm", Params: { EntryModule: "builtin:grep", Parameters: ["b"] } };
    const job = handlerJob("", { task: { Engine } });
    expect(await tried(job, lines("ab", "c", "bd"), ["--raw"])).toMatchObject({
      stdout: lines("ab", "bd"),
    });
  });

  test("runs a script that is no handler for each batch", async () => {
    const code = `import { readFileSync } from "node:fs";
      const input = readFileSync(0, "utf8");
      if (input === "x\\n") process.exit(3);
      console.log(JSON.stringify([Date.now(), process.env.MQTT_TOPIC, input]));`;
    const job = handlerJob(code, { Trigger: { MQTT: { Topic: "in/+", Batch: { Size: 2 } } } });
    const messages = ["0 a 1", "10 b 2", "20 b 3", "30 b 4", "1000 a x"].map((each) => {
      const [time, topic, text] = each.split(" ");
      return { time, topic: `in/${topic}`, text };
    });
    expect(await tried(job, sample(...messages))).toEqual({
      code: 1,
      stdout: sample([20, "in/b", "2\n3\n"], [1000, "in/a", "1\n"], [1030, "in/b", "4\n"]),
      stderr: lines("stdin:5: The task exited with code 3", "1 call failed."),
    });
  });

  const PRINT_BATCH = `import { readFileSync } from "node:fs";
    const { FILE_PATH, FILE_MESSAGES } = process.env;
    console.log(JSON.stringify([FILE_PATH, FILE_MESSAGES, readFileSync(0, "utf8")]));`;

  test("gives a log's lines in batches, or the lines that failed", async () => {
    const job = handlerJob(PRINT_BATCH, {
      Trigger: { File: { Path: "/l/*", Batch: { Size: 2 } } },
    });
    expect((await tried(job, '{"a": 1}\r\nb\r\nc')).stdout).toBe(
      sample(["/l/test", "2", '{"a": 1}\nb\n'], ["/l/test", "1", "c\n"]),
    );
    const failed = [{ JobVersion: 1, Topic: "/l/a", Time: 0, Payload: btoa("x"), Size: 1 }];
    expect((await tried(job, JSON.stringify(failed))).stdout).toBe(sample(["/l/a", "1", "x\n"]));
  });

  test("gives finished files by their paths, if they match and are allowed", async () => {
    const directory = realpathSync(scratch());
    const paths = ["a.jpg", "b.jpg"].map((name) => join(directory, name));
    for (const path of paths) writeFileSync(path, `picture ${path}`);
    const File = { Path: join(directory, "*.jpg"), Each: "file" };
    const code = `import { readFileSync } from "node:fs";
      export const onMessage = ({ topic }, state, emit) => emit(readFileSync(topic));`;
    const [job, allowed] = [handlerJob(code, { Trigger: { File } }), ["--allow-path", directory]];
    expect((await tried(job, lines(...paths), allowed)).stdout).toBe(
      lines(...paths.map((path) => `picture ${path}`)),
    );
    const batched = handlerJob(PRINT_BATCH, { Trigger: { File: { ...File, Batch: {} } } });
    expect((await tried(batched, lines(...paths), allowed)).stdout).toBe(
      sample([paths[0], "2", lines(...paths)]),
    );
    expect((await tried(job, lines(...paths))).stderr).toContain(`add --allow-path ${directory}`);
    expect((await tried(job, "a.jpg\n", allowed)).stderr).toMatch(/stdin:1: .* does not match/);
  });

  test("applies the job's network rules, inputs and secrets, and sends nothing to its publisher", async () => {
    const paths = [];
    const server = await webServer((request, response) => {
      paths.push(request.url);
      response.end("hello");
    });
    const SourcePath = scratch();
    writeFileSync(join(SourcePath, "name"), "pi");
    const code = `import { readFileSync } from "node:fs";
      export async function onMessage({ text }, state, emit) {
        emit([await (await fetch(text)).text(), readFileSync("/in/name", "utf8"), process.env.KEY]);
      }`;
    const job = (Domains) =>
      handlerJob(code, {
        task: {
          Network: { Type: "HTTP", Domains },
          Env: { KEY: "secret:key" },
          InputSources: [{ Source: { Type: "local", Params: { SourcePath } }, Target: "/in" }],
          Publisher: { Type: "http", Params: { URL: `${server.url}/published` } },
        },
      });
    const [input, allowed] = [sample(`${server.url}/asked`), job([new URL(server.url).host])];
    const flags = [
      ...["--secret", "key=a=b"],
      ...["--allow-path", SourcePath],
      ...["--allow-address", "127.0.0.0/8"],
    ];
    const [noSecret, noPath, noAddress, noDomain, result] = await Promise.all([
      ...[0, 2, 4].map((count) => tried(allowed, input, flags.slice(0, count))),
      tried(job(["example.invalid"]), input, flags),
      tried(allowed, input, flags),
    ]);
    expect(noSecret.stderr).toContain("--secret key=VALUE");
    expect(noPath.stderr).toContain(`add --allow-path ${SourcePath}`);
    expect([noAddress.code, noDomain.code]).toEqual([1, 1]);
    expect(result).toEqual({ code: 0, stdout: sample(["hello", "pi", "a=b"]), stderr: "" });
    expect(paths).toEqual(["/asked"]);
  });

  test.each([
    ["export function onMessage() {}", "1", "exports no onTick"],
    ["export function onMessage() {}; throw new Error('early')", "1", "Error: early"],
    ["", sample({ time: 0, text: "" }, { time: "2030-01-01T00:00Z", text: "" }), "1000000 ticks"],
  ])("refuses %j", async (code, input, reason) => {
    const result = await tried(handlerJob(code || "1", { Trigger }), input);
    expect(result.code).not.toBe(0);
    expect(result.stderr).toContain(reason);
  });
});
