// These globals are set first, because the formatter reads them while it loads.

import { AbortController, AbortSignal } from "./abort.ts";
import { TextDecoder, TextEncoder } from "./text.ts";
import { URL, URLSearchParams } from "./url.ts";

Object.assign(globalThis, { URL, URLSearchParams, TextDecoder, TextEncoder });
// This build of QuickJS has no threads, and so no Atomics.
Object.assign(globalThis, { AbortController, AbortSignal, Atomics: {} });
