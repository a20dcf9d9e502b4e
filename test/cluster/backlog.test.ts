import { expect, onTestFinished, test, vi } from "vitest";
import { LiveState } from "../../orchestrator/state/live-state.ts";
import { clusterOf } from "../support/cluster.ts";
import { HELLO, wasmJob } from "../support/guests.ts";

/** As docs/reference/api.md states it. */
const LIVE_JOBS_MAX = 100_000;

test("past the limit of waiting jobs a submission gets 429 with Retry-After, until one ends", async () => {
  const { api } = await clusterOf({});
  // Submitting all of them would take minutes, so all but one are only counted.
  const { get } = Object.getOwnPropertyDescriptor(LiveState.prototype, "jobCount");
  const count = vi.spyOn(LiveState.prototype, "jobCount", "get").mockImplementation(function () {
    return get.call(this) + LIVE_JOBS_MAX - 1;
  });
  onTestFinished(() => count.mockRestore());
  const job = wasmJob(HELLO, [], { Type: "service" });
  const submit = (Name: string) =>
    api.fetch("jobs", { method: "POST", body: JSON.stringify({ ...job, Name }) });

  const { JobID } = await (await submit("last")).json();
  const refused = await submit("more");
  expect([refused.status, refused.headers.get("Retry-After")]).toEqual([429, "1"]);
  expect(await refused.json()).toMatchObject({ Code: "ResourceExhausted", Retryable: true });

  // An update adds no job.
  await api.ok("POST", "jobs", { ...job, Name: "last", Count: 2 });

  await api.ok("DELETE", `jobs/${JobID}`);
  expect((await submit("more")).ok).toBe(true);
});
