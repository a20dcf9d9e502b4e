import { describe, expect, onTestFinished, test, vi } from "vitest";
import { DunlinClient } from "../../cli/client/index.ts";
import { LiveState } from "../../orchestrator/state/live-state.ts";
import { HELLO, wasmJob } from "../support/guests.ts";
import { handlerJob, streamSite } from "../support/handlers.ts";
import { hasMosquitto } from "../support/mosquitto.ts";

const COUNT = `export function onMessage({ text }, state, emit) {
  state.count = (state.count ?? 0) + 1;
  if (text === "large") state.text = "€".repeat(1_000_000);
  if (text === "secret") state.login = { [process.env.KEY]: "Bearer " + process.env.KEY };
  emit(state.count);
}`;
const STATE = "jobs/stream/trigger/state";

describe.skipIf(!hasMosquitto())("a handler's state", () => {
  test("is shown whole at its limit, and a reset outlasts a restart and a revert", async () => {
    const { api, start, send, emits, restart } = await streamSite();
    const client = new DunlinClient(api.url);
    const state = async () => (await client.handlerStates("stream")).Items[0]?.State;
    await start(handlerJob(COUNT));
    expect(await state()).toEqual({});
    await send("a", "large");
    await emits("1", "2");
    expect(await state()).toEqual({ count: 2, text: "€".repeat(1_000_000) });

    await api.submit(handlerJob(`console.log("second"); ${COUNT}`));
    await expect.poll(() => api.logs("stream")).toContain("second");
    expect(await client.resetHandlerStates("stream", "pi")).toEqual({
      Items: [{ NodeID: "pi" }],
      Missing: [],
    });
    await send("a");
    await emits("1", "2", "1");
    await restart();
    await expect.poll(state).toEqual({ count: 1 });
    await api.ok("PUT", "jobs/stream/revert", { JobVersion: 1 });
    await expect.poll(state).toEqual({});
  });

  test("hides the job's secrets, needs the submit role, and names the nodes that can't be asked", async () => {
    const { api, cluster, start, send, emits } = await streamSite();
    await api.ok("PUT", "secrets/key", 'two\n"lines"');
    await start(handlerJob(COUNT, { task: { Env: { KEY: "secret:key" } } }));
    await send("secret");
    await emits("1");
    expect((await api.get(STATE)).Items[0].Text).toBe('{"count":1,"login":{"***":"Bearer ***"}}');

    const tokenOf = async (Role, Namespaces) =>
      api.with((await api.ok("POST", "tokens", { Name: Role, Role, Namespaces })).Token);
    const [reader, stranger] = [await tokenOf("read"), await tokenOf("submit", ["other"])];
    for (const method of ["GET", "DELETE"]) {
      expect((await reader.call(method, STATE)).status).toBe(403);
      expect((await stranger.call(method, STATE)).status).toBe(404);
    }

    const Trigger = { Cron: "0 0 1 1 *" };
    await api.submit(wasmJob(HELLO, [], { Name: "module", Type: "daemon", Trigger }));
    const { body } = await api.call("GET", "jobs/module/trigger/state");
    expect(body.Message).toContain("no handler");

    const { node } = LiveState.prototype;
    const asOld = vi.spyOn(LiveState.prototype, "node").mockImplementation(function (id) {
      const found = node.call(this, id);
      return found && { ...found, info: { ...found.info, features: [] } };
    });
    onTestFinished(() => asOld.mockRestore());
    const missing = (Reason) => ({ Items: [], Missing: [{ NodeID: "pi", Reason }] });
    expect(await api.ok("DELETE", STATE)).toEqual(missing("has an agent that is too old for this"));
    asOld.mockRestore();
    await cluster.devices.at(-1).close();
    await expect.poll(() => api.get(STATE)).toMatchObject(missing("is not connected"));
  });
});
