import { mkdirSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { download } from "./api.ts";
import { scratch } from "./environment.ts";

/** Writes files that were finished long ago, so that nothing waits for their writer to pause. */
export function fill(directory, files) {
  for (const [name, text] of Object.entries(files)) {
    const path = join(directory, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
    utimesSync(path, 1e9, 1e9);
  }
  return directory;
}

export const spoolOf = (files = {}) => fill(scratch(), files);

/** Files named 00.jpg, 01.jpg and so on, each with content of its own. */
export function photos(count, bytes = 10) {
  const names = Array.from({ length: count }, (_, index) => `${index}.jpg`.padStart(6, "0"));
  return Object.fromEntries(names.map((name) => [name, name.padEnd(bytes, "x")]));
}

/** A daemon that moves a spool's files into its results each second. */
export function spoolJob(SourcePath, { task, params, ...job } = {}) {
  const Params = { SourcePath, ReadWrite: true, DeleteOncePublished: true };
  return {
    Name: "spool",
    Type: "daemon",
    Trigger: { Cron: "* * * * * *" },
    Tasks: [
      {
        Name: "main",
        Engine: { Type: "wasm", Params: { EntryModule: "builtin:copy", ...params } },
        InputSources: [{ Target: "/in", Source: { Type: "localDirectory", Params } }],
        ResultPaths: [{ Name: "out", Path: "/out" }],
        ...task,
      },
    ],
    ...job,
  };
}

/** For each of a job's runs that completed, the files in its result directory. */
export async function uploadsOf(api, id) {
  const runs = [];
  for (const { State, Params } of (await api.get(`jobs/${id}/results`)).Items) {
    if (State !== "Completed") continue;
    const files = Object.entries(await download(Params.URL));
    const own = files.filter(([name]) => name.startsWith("out/"));
    runs.push(Object.fromEntries(own.map(([name, text]) => [name.slice(4), text])));
  }
  return runs;
}
