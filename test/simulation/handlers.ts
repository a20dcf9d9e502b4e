import { applyChanges } from "../../agent/engines/handler-protocol.ts";
import { RunError } from "../../core/base/failure.ts";
import { sleep } from "../../core/platform/clock.ts";
import { abortable } from "../../core/platform/promises.ts";

/** A reading that ends in one of these words makes any version throw, hang or crash. */
export const FAULTS = ["throw", "hang", "crash"];

/** A job's task for the simulated runtime. A `fault` strikes the readings that are multiples of `every`. */
export function handlerEngineSpec({ fault, every = 1 } = {}) {
  return { Type: "javascript", Params: { Code: JSON.stringify({ fault, every }) } };
}

/**
 * A handler's runtime that speaks the real protocol. Each call gets a number from `fleet.onCall`,
 * stores it as the state's `last`, and emits it. `fleet.onLoad` sees the state that an instance gets.
 */
export function handlerEngine(fleet, node) {
  const { clock } = node.life;
  const { random } = fleet;
  return {
    async run({ task, executionId, exchange, signal }) {
      const version = JSON.parse(task.Engine.Params.Code);
      const ask = async (text) =>
        JSON.parse(await abortable(exchange(Buffer.from(text), undefined), signal));
      const { execution, revertsTo, spec } = node.disk.read(
        `execution/${executionId.replace(/-\d+$/, "")}`,
      ).assignment;
      const instance = { version: execution.jobVersion, revertsTo };
      const state = applyChanges((await ask("{}")).flat());
      fleet.onLoad(instance, state);
      await sleep(clock, random.between(1, 30), signal);
      const loaded = { hasOnMessage: true, hasOnTick: spec.Trigger.Every !== undefined };
      const items = await ask(JSON.stringify(loaded));
      for (;;) {
        const report = { handled: 0, emitted: [], failed: [] };
        const changes = [];
        // Like the real runtime, it may report before it has handled all of its items.
        for (const item of items.splice(0, random.pick([1, 7, 500, 500]))) {
          const index = report.handled++;
          const fault = faultOf(item, version);
          if (fault) fleet.onFault(item);
          if (fault === "hang") await abortable(new Promise(() => {}), signal);
          if (fault === "crash") throw new RunError("Trap", "Simulated", "None.");
          if (fault === "throw") report.failed.push([index, "Error: simulated"]);
          else {
            state.last = fleet.onCall(instance, item, state.last);
            // A key that is seldom written shows whether an earlier change was lost.
            const key = `key${state.last % 31}`;
            state[key] = (state[key] ?? 0) + 1;
            changes.push([["last"], state.last], [[key], state[key]]);
            report.emitted.push([index, String(state.last)]);
          }
        }
        await sleep(clock, random.between(0, 12), signal);
        if (changes.length > 0) report.state = random.chance(0.1) ? "whole" : "changes";
        const line = JSON.stringify(report.state === "whole" ? [[[], state]] : changes);
        items.push(...(await ask(JSON.stringify(report) + (report.state ? `\n${line}` : ""))));
      }
    },
  };
}

function faultOf([, , text], { fault, every }) {
  if (text === undefined) return undefined;
  const own = FAULTS.find((word) => text.endsWith(word));
  return own ?? (Number.parseInt(text, 10) % every === 0 ? fault : undefined);
}
