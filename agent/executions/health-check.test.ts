import { expect, test } from "vitest";
import { readSubmission } from "../../core/jobfile/schema/job-schema.ts";
import { webServer } from "../../test/support/servers.ts";
import { watchHealth } from "./health-check.ts";

const SECOND = 1000;
const CHECK_TIMEOUT_MS = 5000;

/**
 * Checks a real server with default settings for four minutes, on a clock that skips the waits.
 * `statusAt` gives the status for a time in seconds, or nothing for a server that hangs.
 */
async function watch(statusAt, { isOnTrial = true, ...check } = {}) {
  let nowMs = 0;
  let timeOut = () => {};
  const stop = new AbortController();
  const clock = {
    monotonicMs: () => nowMs,
    after(delayMs, callback) {
      const fire = () => {
        nowMs += delayMs;
        if (nowMs > 240 * SECOND) stop.abort(new Error("It is still running"));
        callback();
      };
      if (delayMs === CHECK_TIMEOUT_MS) timeOut = fire;
      else setImmediate(fire);
      return () => {};
    },
  };
  const server = await webServer((_request, response) => {
    const status = statusAt(nowMs / SECOND);
    if (status) response.writeHead(status).end();
    else timeOut();
  });
  const task = {
    Name: "web",
    Engine: { Type: "docker", Params: { Image: "web" } },
    Network: { Type: "Full", Ports: [{ Name: "web" }] },
    HealthCheck: { Type: "HTTP", ...check },
  };
  const { spec } = readSubmission({ Type: "daemon", Tasks: [task] });
  const events = [];
  const note = (what) => events.push(`${nowMs / SECOND}s ${what}`);
  await watchHealth(
    { spec, taskName: "web", update: isOnTrial ? {} : undefined },
    {
      endpoints: () => [{ name: "web", addresses: [new URL(server.url).host] }],
      clock,
      signal: stop.signal,
      onHealthy: () => note("healthy"),
    },
  ).catch(({ message }) => note(message));
  return events;
}

const STILL_RUNNING = expect.stringContaining("It is still running");

test("a task that passes once and then answers 500 is never healthy", async () => {
  expect(await watch((at) => (at === 0 ? 200 : 500))).toEqual([
    "31s The task failed its HTTP check for 30s: it answered 500",
  ]);
});

test("a failed check starts HealthyAfter over, and a later short lapse ends nothing", async () => {
  const isDown = (at) => at === 20 || (at > 100 && at < 130);
  expect(await watch((at) => (isDown(at) ? 503 : 200))).toEqual(["51s healthy", STILL_RUNNING]);
});

test("a task that hangs long after its start is ended, outside a rollout too", async () => {
  expect(await watch((at) => at < 200 && 200, { isOnTrial: false })).toEqual([
    "30s healthy",
    "235s The task failed its HTTP check for 30s: it did not answer within 5s",
  ]);
});

test("UnhealthyAfter gives a task longer to recover", async () => {
  const statusAt = (at) => (at > 100 && at < 200 ? 503 : 200);
  expect(await watch(statusAt, { UnhealthyAfter: "2m" })).toEqual(["30s healthy", STILL_RUNNING]);
});

test("a check that comes and goes fails a version on trial, and no other", async () => {
  const statusAt = (at) => (at % 10 === 5 ? 500 : 200);
  expect(await watch(statusAt, { Deadline: "1m" })).toEqual([
    "95s The task never kept passing its HTTP check for 30s: it answered 500",
  ]);
  expect(await watch(statusAt, { Deadline: "1m", isOnTrial: false })).toEqual([STILL_RUNNING]);
});
