import type { FilesParams } from "../../../core/model/task/engines/files.ts";
import { KeyedMutex } from "../../../core/platform/turns.ts";
import type { Engine } from "../engine.ts";
import type { Keeper, KeeperOptions } from "./keep-files.ts";

/** Keeps files in place on the node. It runs none of the job's code, so it needs no sandbox. */
export function filesEngine(options: Omit<KeeperOptions, "keepers" | "turns">): Engine {
  const shared = { keepers: new Set<Keeper>(), turns: new KeyedMutex() };
  return {
    async whyNot({ Engine }) {
      for (const { To } of (Engine.Params as FilesParams).Files) {
        const checked = await options.policy.check(To, true);
        if ("refusal" in checked) return { reason: checked.refusal, temporary: false };
      }
      return undefined;
    },
    run: async (run) => (await import("./keep-files.ts")).keepFiles(run, { ...options, ...shared }),
  };
}
