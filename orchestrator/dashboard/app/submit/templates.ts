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
      Type: wasm
      Params:
        EntryModule: builtin:grep
        Parameters: [-i, error]
    InputSources:
      # A node must allow this, with --allow-path.
      - Source: { Type: localDirectory, Params: { SourcePath: /var/log } }
        Target: /in
`;
}

export function jobFor(moduleName: string): string {
  return `Name: ${JSON.stringify(moduleName.replace(/\.wasm$/i, ""))}
${namespaceLine()}Type: batch # or ops, to run it once on every node
Tasks:
  - Name: main
    Engine:
      Type: wasm
      Params:
        EntryModule: ${JSON.stringify(moduleName)}
        Parameters: []
    Resources: { CPU: 100m, Memory: 128MiB }
`;
}
