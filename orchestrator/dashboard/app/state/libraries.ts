import type { ApiError } from "./api-error.ts";
import { useLive } from "./use-live.ts";

type Libraries = typeof import("./lazy.ts");

let loaded: Libraries | undefined;
let attempts = 0;

/** The YAML library and the text decoder are large, so only the views that use them load them. */
export async function loadLibraries(): Promise<void> {
  if (loaded) return;
  // A browser remembers a failed import, so each retry needs its own URL.
  const retry = attempts++;
  loaded = await (retry === 0 ? import("./lazy.ts") : import(`/assets/lazy.js?retry=${retry}`));
}

/** A component must wait for `isLoaded` before it calls {@link libraries} or {@link yaml}. */
export function useLibraries(): { isLoaded: boolean; problem?: ApiError } {
  const { problem } = useLive("libraries", loadLibraries, () => false);
  return { isLoaded: loaded !== undefined, problem };
}

export function libraries(): Libraries {
  if (!loaded) throw new Error("The libraries have not been loaded");
  return loaded;
}

export const yaml = (): Libraries["yaml"] => libraries().yaml;
