import { expect, test } from "vitest";
import { refOf } from "../../../core/model/execution.ts";
import { openLevelStore } from "../../../core/platform/level-store.ts";
import { scratch } from "../../../test/support/environment.ts";
import { keys } from "../../state/layout.ts";
import { Records } from "../../state/records.ts";
import { ExecutionPages } from "./execution-pages.ts";

test("a long list is read whole only for its first and last pages, and each page is current", async ({
  onTestFinished,
}) => {
  const store = await openLevelStore(scratch());
  onTestFinished(() => store.close());
  const put = (sequence, state) => {
    const value = { jobId: "j", jobVersion: 1, id: `e${99 - sequence}`, sequence, state };
    return store.commit([{ key: keys.execution(refOf(value)), value }], { sync: false });
  };
  for (let sequence = 0; sequence < 10; sequence++) await put(sequence, "Running");
  const records = new Records(store);
  const pages = new ExecutionPages(records);
  let reads = 0;
  const readAll = () => {
    reads++;
    return records.executions("j");
  };

  const seen = [];
  for (let start = 0; start < 12; start += 3) {
    const paging = { limit: 3, after: start > 0 ? String(start) : undefined, reverse: false };
    const { items, token } = await pages.page("j", paging, readAll);
    seen.push(...items);
    expect(token === "").toBe(start === 9);
    for (const sequence of [4, 10]) await put(sequence, "Completed");
  }
  expect(seen.map(({ sequence }) => sequence)).toEqual([...Array(11).keys()]);
  expect(seen[4].state).toBe("Completed");
  expect(reads).toBe(2);
});
