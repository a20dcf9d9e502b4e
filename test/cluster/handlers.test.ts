import { describe, expect, test } from "vitest";
import { handlerJob, streamSite } from "../support/handlers.ts";
import { hasMosquitto } from "../support/mosquitto.ts";

const SUM = `export function onMessage({ text }, state, emit) {
  state.sum = (state.sum ?? 0) + Number(text.replace(/^[a-z]+ /, ""));
  emit(state.sum);
  if (text.startsWith("throw")) throw new RangeError("too hot");
  while (text.startsWith("hang"));
  for (globalThis.kept = []; text.startsWith("grow"); ) kept.push(new Uint8Array(1 << 20));
  if (text.startsWith("exit")) process.exit(0);
}`;

describe.skipIf(!hasMosquitto())("a handler", () => {
  test("keeps its state across messages, a restart and a new version", async () => {
    const { api, start, send, emits, restart } = await streamSite();
    await start(handlerJob(SUM));
    await send("1", "2");
    await emits("1", "3");
    await restart();
    await send("3");
    await emits("1", "3", "6");
    const next = `console.log("second"); export const onMessage = (m, state, emit) => emit({ ...state, ...m, time: typeof m.time });`;
    await api.submit(handlerJob(next));
    await expect.poll(() => api.logs("stream")).toContain("second");
    await send("4");
    await emits("1", "3", "6", '{"sum":6,"topic":"in/a","text":"4","time":"number"}');
  });

  test("that throws, hangs, exits or outgrows its memory fails only that message", async () => {
    const { api, start, send, emits, failed } = await streamSite();
    await start(handlerJob(SUM, { task: { Timeouts: { ExecutionTimeout: 2 } } }));
    await send("1", "throw 10", "2", "hang 20", "3", "grow 30", "4", "exit 40", "oops", "5");
    await emits("1", "3", "6", "10", "15");
    await expect.poll(failed).toEqual([
      ["throw 10", expect.stringMatching(/:4:\d+: RangeError: too hot$/)],
      ["hang 20", "The handler did not return within 2s"],
      ["grow 30", expect.stringContaining("out of memory")],
      ["exit 40", expect.stringContaining("The handler exited")],
      ["oops", expect.stringContaining("state.sum is NaN, which is not JSON data")],
    ]);
    await expect
      .poll(async () => (await api.get("jobs/stream/trigger")).Totals)
      .toEqual({ Runs: 10, Failed: 5, Dropped: 0 });
  });

  test("of a reverted version has its changes to the state undone, and its failures replayed", async () => {
    const { api, start, send, emits } = await streamSite();
    await start(handlerJob(SUM));
    await send("1");
    await emits("1");
    const bad = `console.log("bad"); export function onMessage({ text }, state) {
      state.sum = 1000;
      if (text === "3") throw new Error("no");
    }`;
    await api.submit(handlerJob(bad));
    await expect.poll(() => api.logs("stream")).toContain("bad");
    await send("2", "3");
    await emits("1", "4");
  });

  test("undoes a reverted version on a node that returns only after a later version", async () => {
    const { api, cluster, start, send, emits, failed, restart } = await streamSite();
    await start(handlerJob(SUM));
    await send("1");
    await emits("1");
    const bad = `console.log("bad"); export function onMessage({ text }, state, emit) {
      if (text === "3") throw new Error("no");
      emit(state.sum = 1000);
    }`;
    await api.submit(handlerJob(bad, { Update: { AutoRevert: false } }));
    await expect.poll(() => api.logs("stream")).toContain("bad");
    await send("2");
    await emits("1", "1000");
    await send("3");
    await expect.poll(failed).toHaveLength(1);

    await cluster.devices.at(-1).close();
    await api.ok("PUT", "jobs/stream/revert", { JobVersion: 1 });
    await api.submit(handlerJob(`console.log("later"); ${SUM}`));
    await restart();
    await emits("1", "1000", "4");
    await restart();
    await send("5");
    await emits("1", "1000", "4", "9");
  });

  test("keeps its state after a revert between versions that ran the same script", async () => {
    const { api, cluster, subscriptions, send, emits, restart } = await streamSite();
    await cluster.devices.at(-1).close();
    await api.submit(handlerJob(SUM));
    await api.submit(handlerJob(SUM, { Labels: { team: "plant" } }));
    await restart();
    await expect.poll(subscriptions).toBe(1);
    await send("1");
    await emits("1");
    await api.ok("PUT", "jobs/stream/revert", { JobVersion: 1 });
    await api.submit(handlerJob(`console.log("later"); ${SUM}`));
    await expect.poll(() => api.logs("stream")).toContain("later");
    await send("2");
    await emits("1", "3");
  });

  test("has its secrets masked in a topic that is refused", async () => {
    const { api, start, send } = await streamSite({}, { allowedTopics: ["in/#", "in/a/ok:rw"] });
    await api.ok("PUT", "secrets/key", "very-secret");
    const code = `export const onMessage = (_, state, emit) => emit("a", { topic: "x/" + process.env.KEY });`;
    const Publisher = { Type: "mqtt", Params: { Topic: "{topic}/ok" } };
    const Trigger = { MQTT: { Topic: "in/a" } };
    await start(handlerJob(code, { Trigger, task: { Env: { KEY: "secret:key" }, Publisher } }));
    await send("1");
    await expect
      .poll(async () => (await api.get("jobs/stream/trigger/failed?node=pi")).Items)
      .toMatchObject([{ Topic: "x/***/ok", Reason: expect.stringContaining("x/***/ok") }]);
  });

  test("may be asynchronous, and takes and emits bytes", async () => {
    const { site, start, send, emits } = await streamSite();
    const code = `export async function onMessage({ bytes, text }, state, emit) {
      await new Promise((resolve) => setTimeout(resolve, 5));
      emit([bytes.toString("hex"), text]);
      emit(bytes.subarray(-1));
    }`;
    await start(handlerJob(code));
    await send(Buffer.from([255, 65]), "\ufeffé!");
    await emits('["ff41","\ufffdA"]', "A", '["efbbbfc3a921","é!"]', "!");
    expect(site.on("out")).toHaveLength(4);
  });

  test("gets its ticks on whole multiples of Every, and without a publisher emits to the log", async () => {
    const { api } = await streamSite();
    const code = `export function onTick(time, state, emit) {
      state.ticks = (state.ticks ?? 0) + 1;
      emit(state.ticks + " " + (time % 200));
    }`;
    const task = { Publisher: undefined };
    await api.submit(handlerJob(code, { Trigger: { Every: "200ms" }, task }));
    await expect.poll(() => api.logs("stream")).toMatch(/^pi: 1 0\npi: 2 0\npi: 3 0\n/);
  });

  test.each([
    ["export function on_message() {}", {}, "exports no onMessage"],
    ["console.log(1)", { Every: "1s" }, "exports no onMessage"],
    ["export function onMessage() {}", { Every: "1s" }, "exports no onTick"],
    ["export function onMessage() {}; export function onTick() {}", {}, "nothing would call it"],
    ["export function onMessage() {}", { Concurrency: 2 }, "one message at a time"],
  ])("%s with the trigger %j fails with a reason", async (code, fields, reason) => {
    const { api } = await streamSite();
    await api.submit(handlerJob(code, { Trigger: { MQTT: { Topic: "in/#" }, ...fields } }));
    await expect
      .poll(async () => JSON.stringify(await api.get("jobs/stream/history")))
      .toContain(reason);
  });

  test("that lacks its export is refused", async () => {
    const { api } = await streamSite();
    const { body } = await api.call("POST", "jobs", handlerJob("function onMessage() {}"));
    expect(JSON.stringify(body)).toContain("defines onMessage, and neither exports nor uses it");
  });

  test("is not assumed of a script without those exports, which runs once for each message", async () => {
    const { start, send, emits } = await streamSite();
    const code = `import { readFileSync } from "node:fs";
      globalThis.runs = (globalThis.runs ?? 0) + 1;
      process.stdout.write(runs + " " + readFileSync(0));`;
    await start(handlerJob(code));
    const numbers = Array.from({ length: 40 }, (_, index) => `${index}`);
    await send(...numbers);
    await emits(...numbers.map((number) => `1 ${number}`));
  });
});
