import { parseDataUrl } from "./data-url.ts";
import { modulesOf } from "./engines/engines.ts";
import { isInline, type ModuleRef, type Spec, type Task } from "./task.ts";

/** Marks a blob that is a component, so that a node can tell before it has fetched it. */
export const COMPONENT_MEDIA_TYPE = "application/x-wasm-component";

/** Both kinds of binary start with `\0asm` and a version. The layer that follows is 0 for a core module. */
export function isComponent(bytes: Uint8Array): boolean {
  return Buffer.from(bytes.subarray(0, 4)).toString("latin1") === "\0asm" && bytes[6] === 1;
}

/** A module's source. A module that is a file inside an input has none. */
export function sourceOfModule({ InputSources }: Task, module: ModuleRef): Spec | undefined {
  if (typeof module !== "string") return module.Source;
  return InputSources.find(({ Target }) => Target === module)?.Source;
}

/** Whether a Wasm task's entry came with the job, and is a component. */
export function bringsComponent(task: Task): boolean {
  const [entry] = modulesOf(task.Engine);
  const Source = entry && sourceOfModule(task, entry);
  if (!Source || !isInline(Source)) return false;
  const { Params } = Source;
  if ("URL" in Params) return isComponent(parseDataUrl(Params.URL).bytes);
  return Params.MediaType === COMPONENT_MEDIA_TYPE;
}
