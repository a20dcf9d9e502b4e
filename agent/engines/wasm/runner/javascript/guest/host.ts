// Everything in this folder runs inside QuickJS, which has only the language's own globals.

import type { ScriptHost } from "../host-interface.ts";
import { wrongType } from "./errors.ts";

/** The bundle's wrapper function has this parameter. */
declare const hostCalls: [name: string, call: unknown][];

export const host = Object.fromEntries(hostCalls) as unknown as ScriptHost;

export function checkFunction(value: unknown): void {
  if (typeof value !== "function") throw wrongType("callback", "a function", value);
}
