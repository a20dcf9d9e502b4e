import { scriptEngineOf } from "../../../../core/model/task/engines/script.ts";
import { defaultNamespace } from "../state/session.ts";

/** A token that is limited to some namespaces may not submit to the default one. */
function namespaceLine(): string {
  const namespace = defaultNamespace();
  return namespace ? `Namespace: ${JSON.stringify(namespace)}\n` : "";
}

export function exampleJob(): string {
  return `Name: search-logs
${namespaceLine()}Type: ops # once on every node that matches
Constraints: [] # such as {Key: site, Operator: "=", Values: [oslo]}
Tasks:
  - Name: main
    Engine:
      Type: wasm # or javascript or python, with the script as Code
      Params:
        EntryModule: builtin:grep
        Parameters: [-i, error]
    InputSources:
      # A node must allow this, with --allow-path.
      - Source: { Type: localDirectory, Params: { SourcePath: /var/log } }
        Target: /in
`;
}

/** A job that runs the script or the module of this name. */
export function jobFor(fileName: string): string {
  const engine = scriptEngineOf(fileName);
  return `Name: ${JSON.stringify(fileName.replace(/\.\w+$/, ""))}
${namespaceLine()}Type: batch # or ops, to run it once on every node
Tasks:
  - Name: main
    Engine:
      Type: ${engine ?? "wasm"}
      Params:
        ${engine ? "File" : "EntryModule"}: ${JSON.stringify(fileName)}
        Parameters: []
    Resources: { CPU: 100m, Memory: 128MiB }
`;
}
