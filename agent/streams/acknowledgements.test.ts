import fc from "fast-check";
import { expect, test } from "vitest";
import { Acknowledgements } from "./acknowledgements.ts";

const STILL_CLOCK = { monotonicMs: () => 0, after: () => () => {} };

test("a message is acknowledged as soon as it and all before it are handled or committed", () => {
  const step = fc.tuple(fc.constantFrom("add", "add", "handle", "begin", "end", "reset"), fc.nat());
  fc.assert(
    fc.property(fc.array(step, { maxLength: 200, size: "max" }), (steps) => {
      const acknowledgements = new Acknowledgements(STILL_CLOCK, () => {});
      const [all, commits, sent, expected] = [[], [], [], []];
      let pending = [];
      for (const [action, choice] of steps) {
        const chosen = all[choice % all.length];
        if (action === "add") {
          const message = { id: all.length };
          message.number = acknowledgements.add(() => sent.push(message.id));
          for (const list of [all, pending]) list.push(message);
        } else if (action === "handle" && chosen) {
          chosen.isSafe = true;
          acknowledgements.onHandled(chosen.number);
        } else if (action === "begin") commits.push([acknowledgements.beginCommit(), [...all]]);
        else if (action === "end" && commits.length > 0) {
          const [onCommitted, covered] = commits.shift();
          for (const message of covered) message.isSafe = true;
          onCommitted();
        } else if (action === "reset") {
          pending = [];
          acknowledgements.reset();
        }
        while (pending[0]?.isSafe) expected.push(pending.shift().id);
        expect([sent, acknowledgements.hasPending]).toEqual([expected, pending.length > 0]);
      }
    }),
  );
});
