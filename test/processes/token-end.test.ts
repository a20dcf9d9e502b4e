import { once } from "node:events";
import { request } from "node:http";
import { expect, test } from "vitest";
import { clusterOf } from "../support/cluster.ts";
import { movableClock, runtimes } from "../support/environment.ts";
import { HELLO, SHELL, wasmJob } from "../support/guests.ts";
import { up } from "../support/processes.ts";
import { dialLogs } from "../support/websocket.ts";

/** Opens all that can outlast a request. `outcomes` says how each has ended. */
async function openAll(api, id, doneId) {
  const endOf = (response) =>
    response.text().then(
      () => "whole",
      () => "cut",
    );
  const wait = api.call("GET", `jobs/${id}?wait=100s`);
  const { URL: link } = (await api.get(`jobs/${doneId}/results`)).Items[0].Params;
  const log = endOf(await api.fetch(`jobs/${id}/logs?follow=true`));
  const events = endOf(await api.fetch("events"));
  const socket = dialLogs(api, id, "?follow=true");
  await expect.poll(socket.text).toBe("up\n");
  expect((await fetch(link)).status).toBe(200);
  const outcomes = async () => ({
    wait: (await wait).body.Message,
    log: await log,
    events: await events,
    socket: (await socket.done).code,
    link: (await (await fetch(link)).json()).Message,
  });
  return { link, outcomes };
}

const endedWith = (message) => ({
  wait: message,
  log: "cut",
  events: "cut",
  socket: 1006,
  link: message,
});

async function twoJobs(api) {
  const done = (await api.run(wasmJob(HELLO))).JobID;
  const id = await api.submit(wasmJob(SHELL, ["echo up", "sleep 999999"]));
  await expect.poll(() => api.logs(id)).toBe("up\n");
  return [id, done];
}

test.for(runtimes().filter(({ executable }) => executable))(
  "on $name, logs, events, waits and links end when their token is revoked, and no others do",
  async (runtime) => {
    const { api } = await up([], { runtime });
    const [id, done] = await twoJobs(api);
    const make = (Name) => api.ok("POST", "tokens", { Name, Role: "read" });
    const [revoked, kept] = [await make("revoked"), await make("kept")];
    const { link, outcomes } = await openAll(api.with(revoked.Token), id, done);
    const other = (await api.with(kept.Token).fetch(`jobs/${id}/logs?follow=true`)).text();

    await api.ok("DELETE", `tokens/${revoked.ID}`);
    expect(await outcomes()).toEqual(endedWith("The API token has been revoked"));
    for (const changed of [link.replace(revoked.ID, kept.ID), link.replace(/token_id=[^&]*&/, "")])
      expect((await fetch(changed)).status).toBe(403);
    await api.ok("DELETE", `jobs/${id}`);
    expect(await other).toBe("up\n");
  },
);

test("they end when their token expires", async () => {
  const clock = movableClock(15_000);
  const { api } = await clusterOf({ pi: {} }, { clock });
  const [id, done] = await twoJobs(api);
  const { Token } = await api.ok("POST", "tokens", { Name: "brief", Role: "read", TTL: "10m" });
  const { outcomes } = await openAll(api.with(Token), id, done);
  clock.skip(600_000);
  expect(await outcomes()).toEqual(endedWith("The API token has expired"));
});

test("a job whose body is still arriving is refused, and an admin may revoke its own token", async () => {
  const { api } = await clusterOf({});
  const { Token, ID } = await api.ok("POST", "tokens", { Name: "ada", Role: "admin" });
  const ada = api.with(Token);
  const body = JSON.stringify(wasmJob(HELLO));
  const sending = request(`${api.url}/api/v1/orchestrator/jobs`, {
    method: "POST",
    headers: ada.headers,
  });
  const answered = once(
    sending.on("error", () => {}),
    "response",
  );
  sending.write(body.slice(0, 10));
  await ada.get("caller");
  await ada.ok("DELETE", `tokens/${ID}`);
  sending.end(body.slice(10));
  expect((await answered)[0].resume().statusCode).toBe(401);
  expect((await api.get("jobs")).Items).toEqual([]);
});
