import { Refusal } from "./refusal.ts";
import { useLive } from "./use-live.ts";

type Yaml = typeof import("yaml");

let library: Yaml | undefined;

/** The YAML library is as large as the rest of the dashboard, so only a view that uses it loads it. */
export async function loadYaml(): Promise<void> {
  library ??= await import("yaml").catch(() => {
    // A browser may remember a failed import until the page is reloaded.
    throw new Refusal({
      Message: "A part of the dashboard could not be loaded",
      Hint: "Reload the page once the orchestrator can be reached.",
    });
  });
}

/** Loads the library for a component, which must wait for `isLoaded` before it calls {@link yaml}. */
export function useYaml(): { isLoaded: boolean; problem?: Refusal } {
  const { problem } = useLive("yaml", loadYaml, () => false);
  return { isLoaded: library !== undefined, problem };
}

export function yaml(): Yaml {
  if (!library) throw new Error("The YAML library has not been loaded");
  return library;
}
