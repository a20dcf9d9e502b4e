import type { Refusal } from "./refusal.ts";
import { useLive } from "./use-live.ts";

type Yaml = typeof import("yaml");

let library: Yaml | undefined;
let attempts = 0;

/** The YAML library is as large as the rest of the dashboard, so only a view that uses it loads it. */
export async function loadYaml(): Promise<void> {
  if (library) return;
  // A browser remembers a failed import, so each retry needs an address of its own.
  const retry = attempts++;
  library = await (retry === 0 ? import("yaml") : import(`/assets/yaml.js?retry=${retry}`));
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
