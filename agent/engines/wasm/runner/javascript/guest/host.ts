// Everything in this folder runs inside QuickJS, which has only the language's own globals.

import type { ScriptHost } from "../host-interface.ts";

/** The bundle's wrapper function has this parameter. */
declare const hostCalls: [name: string, call: unknown][];

export const host = Object.fromEntries(hostCalls) as unknown as ScriptHost;

/** An error with a `code`, as Node's have. */
export function codedError(type: ErrorConstructor, code: string, message: string): Error {
  return Object.assign(new type(message), { code });
}

export function checkFunction(value: unknown): void {
  if (typeof value !== "function")
    throw codedError(TypeError, "ERR_INVALID_ARG_TYPE", "The callback must be a function");
}
