/**
 * jco's glue keeps a component's handles and its traps outside the Wasm instances, and has no call
 * that forgets them. This file depends on the glue of jco 0.25.0, to which the package is pinned.
 */

/** Pairs of a flag word and a value, from index 2. */
type HandleTable = number[] & { _createdReps?: Set<number> };

/** The variables of the glue that a call changes. A glue lacks those that it has no use for. */
interface Variables {
  STORE_TRAP: {
    error: unknown;
    stopped: boolean;
    resourceTables: { handles: HandleTable; captures: Map<number, object> }[];
  };
  ASYNC_STATE?: Map<number, unknown>;
  HANDLE_INDEX_SPACES?: Map<unknown, { next: number }>;
  HANDLE_TABLES?: (HandleTable | undefined)[];
  INSTANCE_FLAGS?: Map<number, WebAssembly.Global>;
  RESOURCE_SCOPE_TASKS?: Map<number, unknown>;
  _jcoCurrentBorrowContext?: { borrows: unknown[] };
}

const VARIABLES: (keyof Variables)[] = [
  "STORE_TRAP",
  "ASYNC_STATE",
  "HANDLE_INDEX_SPACES",
  "HANDLE_TABLES",
  "INSTANCE_FLAGS",
  "RESOURCE_SCOPE_TASKS",
  "_jcoCurrentBorrowContext",
];

/** Only jco's path for one synchronous component has this line. Its other paths keep tasks as well. */
const SYNC_PATH = "\n\t\tlet _jcoSyncCallFailure = null;\n";
const UTIL = "\n\t\t\t_util: {\n";

/** Adds the glue's variables to what its `instantiate` returns, if they are all of its state. */
export function exposeVariables(glue: string): string {
  if (!glue.includes(SYNC_PATH)) return glue;
  const fields = VARIABLES.map(
    (name) => `${name}: typeof ${name} === "object" ? ${name} : undefined`,
  );
  return glue.replace(UTIL, `${UTIL}variables: { ${fields.join(", ")} },\n`);
}

export interface GlueUtil {
  /** Drops every resource that the instance has open. */
  stop(): void;
  variables?: Variables;
}

/** Returns a function that resets a new instance's glue, or `undefined` if that can't be done. */
export function resetterOf({ variables }: GlueUtil): (() => void) | undefined {
  if (!variables) return undefined;
  const { STORE_TRAP: trap, HANDLE_INDEX_SPACES: spaces, HANDLE_TABLES: tables = [] } = variables;
  const hasMadeHandles = [...(spaces?.values() ?? [])].some(({ next }) => next > 1);
  if (hasMadeHandles) return undefined;
  const resourceTables = [...trap.resourceTables];
  return () => {
    Object.assign(trap, { error: null, stopped: false, resourceTables: [...resourceTables] });
    // The resources are not dropped, because the run that they belonged to may be over.
    for (const { captures } of resourceTables) if (captures.size > 0) captures.clear();
    for (const table of tables) {
      if (!table || table.length <= 2) continue;
      table.length = 2;
      table._createdReps?.clear();
    }
    spaces?.clear();
    variables.ASYNC_STATE?.clear();
    variables.RESOURCE_SCOPE_TASKS?.clear();
    variables._jcoCurrentBorrowContext?.borrows.splice(0);
    for (const mayLeave of variables.INSTANCE_FLAGS?.values() ?? []) mayLeave.value = 1;
  };
}
