import { runOf } from "./api.ts";
import { SHELL, wasmJob } from "./guests.ts";

/** A task whose name says when it runs: `prestart`, `sidecar-2`, `main`. */
export function taskNamed(Name, Engine, fields) {
  const Lifecycle = /^(prestart|sidecar|poststop)/.exec(Name)?.[0];
  return { Name, Lifecycle, Engine, ...fields };
}

export const shellTask = (Name, commands, fields) =>
  taskNamed(Name, wasmJob(SHELL, commands).Tasks[0].Engine, fields);

export const scriptTask = (Name, code, fields) =>
  taskNamed(
    Name,
    { Type: "javascript", Params: { Code: `import fs from "node:fs";\n${code}` } },
    fields,
  );

/** How each task ended in the latest run, by its name. */
export const endsOf = (reply) =>
  Object.fromEntries(runOf(reply).Tasks.map(({ Name, State }) => [Name, State]));
