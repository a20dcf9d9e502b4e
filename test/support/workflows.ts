/** Prints each file under /in that is not empty, with the start of its content. */
export const LIST = `import fs from "node:fs";
  const walk = (path) => fs.statSync(path).isDirectory()
    ? fs.readdirSync(path).sort().flatMap((name) => walk(path + "/" + name))
    : [path];
  for (const path of walk("/in").filter((each) => !each.endsWith("/exitCode"))) {
    const text = fs.readFileSync(path, "utf8").trim();
    if (text) console.log(path + ": " + (text.length > 40 ? text.length + " characters" : text));
  }`;

export const WRITES = `import fs from "node:fs"; console.log("said"); fs.writeFileSync("/out/a", "wrote");`;
export const OUT = { ResultPaths: [{ Name: "out", Path: "/out" }] };

export function script(Name, Code, { task, ...job } = {}) {
  const Engine = { Type: "javascript", Params: { Code: Code || ";" } };
  return { Name, Type: "batch", Tasks: [{ Name: "main", Engine, ...task }], ...job };
}

/** A job or a step that lists the results which the source names. */
export function reader(Name, Params, job) {
  const InputSources = [{ Target: "/in", Source: { Type: "job", Params } }];
  return script(Name, LIST, { task: { InputSources }, ...job });
}

export const workflow = (Steps, job) => ({ Name: "report", Type: "workflow", Steps, ...job });

export const statesOf = ({ Job }) =>
  Job.StepRuns.map(({ Step, State }) => `${Step} ${State}`).join(", ");
