import { realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { applyChanges } from "../../agent/engines/handler-protocol.ts";
import { STDERR, STDOUT } from "../../core/base/frames.ts";
import { readSubmission } from "../../core/jobfile/schema/job-schema.ts";
import { scratch } from "../support/environment.ts";
import { hasInterpreter, INTERPRETER_PATH, pythonJob } from "../support/python.ts";
import { runOn, useSandbox } from "../support/sandbox.ts";

const messages = (...texts) => texts.map((text, index) => [index, "in", text]);

describe.skipIf(!hasInterpreter())("a Python handler", () => {
  const sandbox = useSandbox();

  /** Gives the handler each batch of items in turn. `log` is the state's, and is added to. */
  async function handle(code, batches, { log = [], files = {} } = {}) {
    const directory = scratch();
    for (const [name, text] of Object.entries({ "main.py": code, ...files }))
      writeFileSync(join(directory, name), text);
    const job = pythonJob(undefined, [], { params: { File: "/in/main.py" } });
    const [task] = readSubmission(job).spec.Tasks;
    task.Engine.Params.Interpreter = {};
    const result = { emitted: [], failed: [], kinds: [], stdout: "", stderr: "", exchanges: 0 };
    const stop = new AbortController();
    let unreported = 0;
    async function exchange(sent) {
      if (++result.exchanges === 1) return JSON.stringify(log.map((line) => JSON.parse(line)));
      const [head, changes] = Buffer.from(sent).toString().split("\n");
      const { handled = 0, emitted = [], failed = [], state } = JSON.parse(head);
      result.emitted.push(...emitted.map(([, ...rest]) => (rest[1] || rest[2] ? rest : rest[0])));
      result.failed.push(...failed.map(([, reason]) => reason));
      if (state === "whole") log.length = 0;
      if (state) log.push(changes);
      if (handled) result.kinds.push(state);
      unreported -= handled;
      if (unreported > 0) return "[]";
      const items = batches.shift() ?? [];
      unreported = items.length;
      if (unreported === 0) stop.abort(new Error("done"));
      return JSON.stringify(items);
    }
    const ending = await runOn(sandbox.engine, job, {
      task,
      exchange,
      signal: stop.signal,
      mounts: [{ hostPath: directory, guestPath: "/in", writable: false }],
      stagedAt: () => ({ hostPath: realpathSync(INTERPRETER_PATH), writable: false }),
      write(stream, bytes) {
        result[{ [STDOUT]: "stdout", [STDERR]: "stderr" }[stream]] += Buffer.from(bytes).toString();
      },
    }).catch((error) => {
      if (!stop.signal.aborted) throw error;
    });
    const state = applyChanges(log.flatMap((line) => JSON.parse(line)));
    return { ...result, code: ending?.code, state };
  }

  test("takes messages and ticks, and emits text, JSON and bytes", async () => {
    const code = `
import asyncio
async def on_message(message, state, emit):
    await asyncio.sleep(0.001)
    state["count"] = state.get("count", 0) + 1
    emit([message.time, message.topic, message.text, message.bytes.hex()])
    emit(message.bytes[-1:], topic="raw")
def on_tick(time, state, emit):
    emit(f"{time} {state}")
if __name__ == "__main__":
    print("a trial")`;
    const items = [[5, "a", "é"], [6, "b", null, "/0E="], [1000]];
    expect(await handle(code, [items], { log: ['[[[],{"count":40}]]'] })).toMatchObject({
      emitted: [
        '[5,"a","é","c3a9"]',
        ["qQ==", true, "raw"],
        '[6,"b","\ufffdA","ff41"]',
        ["QQ==", true, "raw"],
        "1000 {'count': 42}",
      ],
      state: { count: 42 },
      stdout: "",
    });
  });

  test("that fails emits nothing, leaves the state as it was, and says where and why", async () => {
    const code = `def on_message(message, state, emit):
    state["count"] = state.get("count", 0) + 1
    emit(state["count"])
    exec(message.text)
    globals()["late"] = emit`;
    const cases = {
      "import json; json.loads('{')": /^main.py:4: json.decoder.JSONDecodeError: Expecting/,
      "state['a'] = {'b': [float('nan')]}":
        /^TypeError: state\['a']\['b']\[0] is nan, which is not/,
      "state['a'] = (1, 2)": /state\['a'] is of type tuple/,
      "state[7] = 1": /state has the int 7 as a key/,
      "state['a'] = state": /contains itself/,
      "state['a'] = 'x' * 2**20": /would have 1048594 characters as JSON, and the limit is 1048576/,
      "emit({1})": /^main.py:4: TypeError: Object of type set is not JSON serializable/,
      "emit('é' * 2**20)": /emit was given 2097152 bytes/,
      "for _ in range(9): emit('x' * 2**20)": /One call may emit at most/,
      "late(1)": /emit was called after its handler had returned/,
    };
    const result = await handle(code, [messages("pass", ...Object.keys(cases), "pass")]);
    expect(result.failed).toEqual(Object.values(cases).map((each) => expect.stringMatching(each)));
    expect(result).toMatchObject({ emitted: ["1", "2"] });
    expect(result.state).toEqual({ count: 2 });
    expect(result.stderr).toMatch(/^Traceback .*\n {2}File "\/in\/main.py", line 4, in on_message/);
  });

  test("has, after random changes, failures and restarts, the state that plain dicts and lists would", async () => {
    const code = `
import copy, heapq, json, random
def containers(value):
    if isinstance(value, (dict, list)):
        yield value
        for key in sorted(value) if isinstance(value, dict) else range(len(value)):
            yield from containers(value[key])
DICT = ["n[k] = v", "n.pop(k, 0)", "n.setdefault(k, v)", "n.update({k: v}, z=1)", "n |= {k: v}", "n[k] = n.pop(k, v)"]
LIST = ["n.append(v)", "n += [v, 1]", "n.insert(i, v)", "n[i:i + 1] = [v]", "del n[i:]", "n.reverse()", "n.sort(key=lambda x: type(x).__name__)",
    "n and n.pop()", "n and n.pop(0)", "n and n.__setitem__(-1, v)", "n and n.append(n.pop(0))", "n *= i % 2 + (len(n) < 2)"]
def change(state, seed):
    dice, root = random.Random(seed), state.setdefault("root", {"a": [], "b": {}})
    heapq.heappush(state.setdefault("heap", []), dice.randrange(100))
    for _ in range(dice.randrange(1, 6)):
        nodes = list(containers(root))[:30]
        other = dice.choice(nodes)
        v = dice.choice([1, 2.5, "é", None, [], {}, [{}], {"a": []}, other])
        n = dice.choice(nodes)
        if v is other and (len(str(v)) > 60 or any(each is n for each in containers(v))): v = True
        exec(dice.choice(DICT if isinstance(n, dict) else LIST), dict(n=n, v=v, k=dice.choice("abcd"), i=dice.randrange(3)))
def on_message(message, state, emit):
    global plain
    if message.text == "load":
        state["padding"] = "x" * 20000
        plain = json.loads(json.dumps(state))
    if state != plain: emit("differs")
    if message.text.isdigit():
        change(state, message.text)
        if message.text[-1] == "0": raise KeyError
        if message.text[-1] == "1": state["root"]["bad"] = {1}
        else:
            change(plain, message.text)
            plain = json.loads(json.dumps(plain))
    elif message.text == "show": emit(plain)`;
    const log = [];
    let seed = 0;
    for (let restart = 0; restart < 3; restart++) {
      const batches = Array.from({ length: 60 }, (_, index) =>
        messages(...Array.from({ length: 1 + (index % 5) }, () => `${++seed}`)),
      );
      const before = applyChanges(log.flatMap((line) => JSON.parse(line)));
      const result = await handle(code, [messages("load", "show"), ...batches, messages("show")], {
        log,
      });
      const [first, ...rest] = result.emitted;
      expect(JSON.parse(first)).toEqual({ ...before, padding: "x".repeat(20000) });
      expect(rest.map((text) => (text === "differs" ? text : JSON.parse(text)))).toEqual([
        result.state,
      ]);
      expect(result.failed).toHaveLength(36);
      expect(result.kinds).toContain("changes");
    }
  });

  test("reports nothing of ticks that set the same values again", async () => {
    const code = "def on_tick(time, state, emit): state.update(count=0, window=[])";
    const { kinds } = await handle(code, [[[1]], [[2]], [[3]]]);
    expect(kinds).toEqual(["whole", undefined, undefined]);
  });

  test.each([
    ["from other import *", true],
    ["from other import on_message", true],
    ["if True:\n  on_tick = lambda time, state, emit: None", true],
    ["print('ran')\nclass A:\n  def on_message(self): pass\n# def on_tick", false],
    ["print('ran')\ndef onMessage(text): pass\nonMessage('')", false],
  ])("is told from its source: %j", async (code, isHandler) => {
    const files = { "other.py": "def on_message(message, state, emit): pass" };
    const { exchanges, stdout, stderr } = await handle(code, [], { files });
    expect([exchanges, stdout, stderr]).toEqual([isHandler ? 2 : 0, "", ""]);
  });

  test.each([
    [
      "def onMessage(m, s, e): pass",
      "Nothing calls onMessage. As a handler, it must be named on_m",
    ],
    ["def on_tik(time, state, emit): pass", "it must be named on_tick"],
    ["def on_message(message): pass", "three arguments: message, state, emit"],
    ["def on_message(m, s, e): yield 1", "Send values with emit"],
    ["def on_message(:", 'File "/in/main.py", line 1'],
  ])("%s fails with a reason", async (code, reason) => {
    expect(await handle(code, [])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(reason),
    });
  });

  test("that is run without a trigger says so, unless the script uses the function itself", async () => {
    const code = "def on_message(message, state, emit): print(message)\n";
    const { exitCode, stderr } = await sandbox.runPython(code);
    expect([exitCode, stderr]).toEqual([1, expect.stringContaining("no messages or ticks")]);
    const own = await sandbox.runPython(`${code}on_message(1, 2, 3)`);
    expect([own.exitCode, own.stdout]).toEqual([0, "1\n"]);
  });
});
