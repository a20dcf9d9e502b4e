import fc from "fast-check";
import { expect, test } from "vitest";
import { DueQueue } from "./due-queue.ts";

test("the queue agrees with a plain map after any changes", () => {
  const dueMs = fc.oneof(fc.nat(50), fc.constant(Number.POSITIVE_INFINITY));
  const changes = fc.array(fc.tuple(fc.nat(30).map(String), dueMs), { size: "large" });
  fc.assert(
    fc.property(changes, fc.nat(50), (changes, nowMs) => {
      const [queue, plain] = [new DueQueue(), new Map(changes)];
      for (const change of changes) queue.set(...change);
      expect(queue.firstMs).toBe(Math.min(...plain.values()));
      const due = [...plain].filter(([, atMs]) => atMs <= nowMs).map(([key]) => key);
      expect(queue.dueBy(nowMs, 100).sort()).toEqual(due.sort());
    }),
  );
});
